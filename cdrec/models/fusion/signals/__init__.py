"""Fusion's signals. Each is one `Signal` in the module of its name."""

SIGNALS = (
    "neighbours",
    "activity",
    "companions",
    "links",
    "transitions",
    "pace",
    "trend",
    "next_item",
    "each_source",
    "own_events",
    "successors",
    "content",
)
