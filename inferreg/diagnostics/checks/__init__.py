"""The checks behind `diagnose`. Each yields findings, and text for what is only worth a remark."""
