"""A Markdown extension for the built manual, in which a bar in a table's code needs no backslash.

GitHub needs the backslash and hides it. Python-Markdown would show it as part of the formula.
"""

from markdown import Extension
from markdown.treeprocessors import Treeprocessor


class _Unescape(Treeprocessor):
    def run(self, root):
        for code in root.iterfind(".//td//code"):
            code.text = code.text.replace(r"\|", "|")


class TableBars(Extension):
    def extendMarkdown(self, md):
        md.treeprocessors.register(_Unescape(md), "table_bars", 15)  # After code spans are found.


makeExtension = TableBars
