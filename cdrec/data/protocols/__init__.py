"""The kinds of split. Each is one `Protocol` in the module of its name."""

from pathlib import Path

from cdrec.registry import summary_line

SPLITS = ("random", "leave-one-out", "temporal", "next-item", "cold-user", "cold-item", "windows")


def split_summaries() -> list[str]:
    return [summary_line(Path(__file__).with_name(f"{name.replace('-', '_')}.py")) for name in SPLITS]
