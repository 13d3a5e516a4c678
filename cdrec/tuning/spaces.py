"""Check the settings and search spaces that a user wrote down, against a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from cdrec.errors import CdrecError
from cdrec.runs.recipe import Recipe
from cdrec.spelling import plain_key, suggestion
from cdrec.training.search import Range, Space
from cdrec.training.settings import Setting


def setting_of(recipe: Recipe, name: str) -> Setting:
    """The recipe's setting of this name, in any spelling."""
    settings = {setting.name: setting for setting in recipe.settings.describe()}
    if plain_key(name) not in settings:
        raise CdrecError(f"{recipe.name} has no setting {name!r}. {suggestion(name, settings)}")
    return settings[plain_key(name)]


def typed_value(setting: Setting, value: Any) -> Any:
    """Convert a value, or its command-line text, to the setting's type."""
    kind = setting.kind
    if isinstance(value, str) and get_origin(kind) is Literal:
        value = value.lower()
    elif isinstance(value, str | int) and get_origin(kind) is tuple:
        value = str(value).split(",")
    if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
        raise CdrecError(f"{setting.name} cannot be true or false.")
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise CdrecError(f"{setting.name} cannot be {value!r}: {error.errors()[0]['msg'].lower()}.") from error


def typed_settings(recipe: Recipe, values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a user's settings to the recipe's names and types, and check them together."""
    settings = [setting_of(recipe, name) for name in values]
    typed = {
        setting.name: typed_value(setting, value) for setting, value in zip(settings, values.values(), strict=True)
    }
    recipe.settings(**typed)
    return typed


def is_integer(setting: Setting) -> bool:
    return setting.kind in (int, int | None)


def parse_changes(texts: Sequence[str]) -> dict[str, Any]:
    """Parse the `--search` options into the changes that `search_space` takes."""
    changes: dict[str, Any] = {}
    for name, values in map(_parse_change, texts):
        if plain_key(name) in changes:
            raise CdrecError(f"--search names {name} twice. Give all of its values at once.")
        changes[plain_key(name)] = values
    return changes


def _parse_change(text: str) -> tuple[str, Any]:
    """Parse `NAME=a,b,c` or `NAME=LOW:HIGH:log` into a name and its choices or range."""
    name, _, values = text.partition("=")
    if ":" not in values:
        return name, [value.strip() for value in values.split("/" if "/" in values else ",") if value.strip()]
    low, high, *scale = values.lower().split(":")
    if scale not in ([], ["log"]):
        raise CdrecError(f"A range is LOW:HIGH or LOW:HIGH:log, not {values!r}.")
    return name, {"low": low, "high": high, "log": bool(scale)}


def search_space(recipe: Recipe, fixed: Mapping[str, Any], changes: Mapping[str, Any]) -> Space:
    """The recipe's space with the user's changes, less the settings that the user fixed."""
    changes = {setting_of(recipe, name).name: values for name, values in changes.items()}
    if both := fixed.keys() & changes.keys():
        raise CdrecError(f"{', '.join(sorted(both))} cannot be both fixed and searched.")
    space: dict[str, Any] = {}
    for name, values in {**recipe.search, **changes}.items():
        if name not in fixed:
            space[name] = _checked(setting_of(recipe, name), values)
            for value in (space[name].low, space[name].high) if isinstance(space[name], Range) else space[name]:
                replace(recipe.settings(**fixed), **{name: value})
    return space


def _checked(setting: Setting, values: Any) -> Range | list[Any]:
    if isinstance(values, list | tuple) and values:
        return list(dict.fromkeys(typed_value(setting, value) for value in values))
    if isinstance(values, dict) and {"low", "high"} <= values.keys() <= {"low", "high", "log"}:
        values = Range(**values)
    if not (
        isinstance(values, Range) and isinstance(values.log, bool) and (is_integer(setting) or setting.kind is float)
    ):
        raise CdrecError(f"Search {setting.name} over a list of choices or, if it is a number, from low to high.")
    low, high = (typed_value(setting, end) for end in (values.low, values.high))
    if low >= high or (values.log and low <= 0):
        raise CdrecError(
            f"The range of {setting.name} must rise, and be above 0 if it is logarithmic; it is {low} to {high}."
        )
    return Range(low, high, values.log)
