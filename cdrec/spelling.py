"""The spellings of options' names, and suggestions for misspelt ones."""

import difflib
import re
from collections.abc import Collection
from pathlib import Path


def plain_key(key: str) -> str:
    return key.strip().lower().lstrip("-").replace("-", "_")


def suggestion(name: str, known: Collection[str]) -> str:
    by_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_case, 1)
    return f"Did you mean {by_case[close[0]]!r}?" if close else f"There are: {', '.join(known)}."


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def printable(text: str) -> str:
    """The text without control codes, so that an id or a name cannot send any to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def name_and_path(argument: Path | str, home: Path = Path()) -> tuple[str | None, Path]:
    """An argument of the form NAME=FILE or FILE. A file whose own name has an equals sign is taken whole."""
    name, _, file = str(argument).partition("=")
    return (name, Path(file)) if file and not (home / Path(argument).expanduser()).exists() else (None, Path(argument))
