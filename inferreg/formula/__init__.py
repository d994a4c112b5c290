"""From a formula and columns to named, coded variables. The only importer of patsy."""
