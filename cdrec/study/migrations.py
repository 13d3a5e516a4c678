"""Where a study of format 1 kept its datasets."""

from typing import Any

from cdrec.storage import digest


def format_1_dataset_key(inputs: dict[str, Any], settings: dict[str, Any]) -> str | None:
    """The digest that named a dataset's folder in format 1, or None for options that format 1 lacked.

    Its default split was random.
    """
    reading = dict(inputs["reading"])
    settings = settings | ({"split": "random"} if settings["split"] == "auto" else {})
    inputs = dict(inputs)
    newer = [reading.pop("encoding"), reading.pop("goal"), settings.pop("remove_cross_listed")]
    newer += [inputs.pop(name) for name in ("segments", "target_valid", "vectors", "encoder")]
    if (settings.pop("repeats"), settings.pop("new_items")) != ("drop", "auto") or any(newer):
        return None
    return digest([digest(inputs | {"reading": reading}, 64), settings])
