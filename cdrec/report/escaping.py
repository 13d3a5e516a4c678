"""Escape users' text for Markdown and LaTeX."""

import re
import unicodedata

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"\(\pm\)",
    "[": "{[}",  # after \\ or \item, a bare bracket starts an option
    "]": "{]}",
    "*": "{*}",
    "\N{MINUS SIGN}": r"\(-\)",
    "≤": r"\(\leq\)",
    "≥": r"\(\geq\)",
    "≈": r"\(\approx\)",
    "≠": r"\(\neq\)",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}
# Models are often named with these.
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lamda mu nu xi pi rho sigma tau phi chi psi omega"
_LATEX |= {
    unicodedata.lookup(f"GREEK SMALL LETTER {name}"): rf"\(\{name.replace('lamda', 'lambda')}\)"
    for name in _GREEK.split()
}
# What LaTeX's UTF-8 input sets in the T1 and TS1 fonts: Latin letters, and common punctuation and signs.
_SETTABLE = re.compile(r"(?![ĦħĸĿŀŉŦŧ])[ -~¡-ž\u0218-\u021b\u2010-\u2014\u2018-\u201a“”„•…‰\u2039\u203a€™←→]")


def markdown(text: str) -> str:
    """Escape text for one line of Markdown."""
    text = re.sub(r"[\\`*_\[\]|~$#!]|(?<=\w):(?=/)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: str) -> str:
    """Escape text for LaTeX.

    pdfLaTeX stops at a character that its font lacks, so those are shown by their code.
    """
    text = "".join(
        _LATEX.get(character) or (character if _SETTABLE.match(character) else f"(U+{ord(character):04X})")
        for character in unicodedata.normalize("NFC", " ".join(text.split()))
    )
    return re.sub(r"(?<!\S)-(?=\d|$)", r"\\(-\\)", text)
