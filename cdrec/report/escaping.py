"""Keep users' text as text in Markdown and LaTeX."""

import re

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
}


def markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$#!]|(?<=\w):(?=/)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: str) -> str:
    """pdfLaTeX stops at a character that its font lacks, so those are shown by their code."""
    text = "".join(
        _LATEX.get(character)
        or (character if " " <= character <= "~" or "À" <= character <= "ÿ" else f"(U+{ord(character):04X})")
        for character in " ".join(text.split())
    )
    return re.sub(r"(?<!\S)-(?=\d|$)", r"\\(-\\)", text)
