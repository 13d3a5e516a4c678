"""Values that are built on first use, under a key."""

from collections.abc import Callable, Hashable
from typing import Any


class Memo(dict[Hashable, Any]):
    def kept[Kept](self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        if key not in self:
            self[key] = build()
        return self[key]
