"""The sources that a run is to read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cdrec.errors import CdrecError
from cdrec.spelling import suggestion
from cdrec.training.settings import Role, TrainingSettings

if TYPE_CHECKING:
    from cdrec.data.dataset import Dataset

USE_SOURCE = "use_source"
USE_CONTENT = "use_content"


def named_sources(texts: Sequence[str], dataset: Dataset) -> list[str]:
    """The sources that these texts name, in the dataset's order. A text can list several, and a name hold commas."""

    def plain(name: str) -> str:
        return ",".join(part.strip() for part in name.casefold().split(","))

    known = {plain(name): name for name in dataset.source_sizes}
    found = set()
    for text in texts:
        parts = plain(str(text)).split(",")
        while parts:
            length = next((n for n in range(len(parts), 0, -1) if ",".join(parts[:n]) in known), 0)
            if not length:
                advice = suggestion(parts[0], dataset.source_sizes) if known else "It has none."
                raise CdrecError(f"The dataset has no source {parts[0]!r}. {advice}")
            found.add(known[",".join(parts[:length])])
            parts = parts[length:]
    return [name for name in dataset.source_sizes if name in found]


def with_source_choice(
    kind: type[TrainingSettings], given: dict[str, Any], sources: Sequence[str] | None
) -> tuple[dict[str, Any], Sequence[str] | None]:
    """A user's settings and sources, made to agree.

    Naming sources switches them on. `use_source` serves every recipe, also one whose switch has another name or none.
    Likewise every recipe takes `use_content=False`.
    """
    given = dict(given)
    settings = {each.name: each for each in kind.describe()}
    switches = [name for name in kind.names_of(Role.SOURCE_SWITCH) if settings[name].kind is bool]
    if USE_CONTENT not in settings and given.pop(USE_CONTENT, None):
        raise CdrecError("This model reads no content. Fusion does.")
    wanted = None if USE_SOURCE in settings else given.pop(USE_SOURCE, None)
    if wanted is False and not sources:
        off = {name: settings[name].kind() for name in kind.names_of(Role.SOURCE_SWITCH)}  # false, or 0
        return off | given, None if off else []
    if wanted or sources:
        given = dict.fromkeys(switches, True) | given
        if wanted is False or not kind(**given).uses_source:
            raise CdrecError("Sources were asked for, and this model, with these options, reads none.")
    return given, sources
