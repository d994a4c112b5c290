"""Text that can be written to a stream whose encoding is not UTF-8, as a redirected one may be."""

import sys
import unicodedata
from typing import Any

_SPELLINGS = {
    "²": "^2",
    "³": "^3",
    "⁻": "^-",
    "¹": "1",
    "√": "sqrt",
    "±": "+/-",
    "×": "x",
    "·": "*",
    "−": "-",
    "–": "-",
    "—": "-",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "≈": "~",
    "∞": "inf",
    "’": "'",
    "…": "...",
    "λ": "lambda",
    "Λ": "Lambda",
}


def printable(text: str, stream: Any = None) -> str:
    """The text, with ASCII in place of each character that `stream` cannot encode.

    The stream is by default standard output. Symbols and Greek letters are spelt out, accents are
    dropped, and anything else is escaped as Python does it.
    """
    if text.isascii() or _encodes(text, stream):
        return text
    return "".join(each if _encodes(each, stream) else _spelt(each) for each in text)


def printable_markup(text: str) -> str:
    """HTML or Markdown, with a reference to each character that standard output cannot encode."""
    if text.isascii() or _encodes(text):
        return text
    return "".join(each if _encodes(each) else f"&#{ord(each)};" for each in text)


def _encodes(text: str, stream: Any = None) -> bool:
    try:
        text.encode(getattr(stream or sys.stdout, "encoding", None) or "utf-8")
    except UnicodeEncodeError:
        return False
    return True


def _spelt(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    match unicodedata.name(character, "").split():
        case ["GREEK", case, "LETTER", name]:
            return name.capitalize() if case == "CAPITAL" else name.lower()
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore")
    return (plain or character.encode("ascii", "backslashreplace")).decode()
