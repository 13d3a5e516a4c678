"""A study made smaller from the command line: fewer models, no sweeps or other settings."""

import json
from dataclasses import asdict, dataclass

from cdrec.errors import CdrecError
from cdrec.spelling import plain_key, suggestion
from cdrec.study.definition import StudyFile


@dataclass(frozen=True)
class Part:
    only: tuple[str, ...] = ()  # names of models, or lists of them with commas
    sweeps: bool = True
    settings: tuple[str, ...] = ()  # as NAME=VALUE

    def of(self, study: StudyFile) -> StudyFile:
        kept = self._models(study)
        changes: dict[str, list[object]] = {} if self.sweeps else {"sweep": []}
        models = {name: table.model_copy(update=changes) for name, table in study.models.items() if name in kept}
        return study.model_copy(update={"models": models, "settings": self._settings(study)})

    def as_comment(self) -> str:
        """What to add to a copy of the study's file, so that it tells how the study was run."""
        return "" if self == WHOLE else f"\n# Changed on the command line: {json.dumps(asdict(self))}\n"

    def _models(self, study: StudyFile) -> set[str]:
        """The chosen models, and all those that they are compared with."""
        if not self.only:
            return set(study.models)
        known = {name.casefold(): name for name in study.models}
        wanted = [study.reference_model, study.rival]
        for text in self.only:
            for name in [text] if text.casefold() in known else map(str.strip, text.split(",")):
                if name.casefold() not in known:
                    raise CdrecError(f"--only: the study has no model {name!r}. {suggestion(name, study.models)}")
                wanted.append(known[name.casefold()])
        kept = set()
        while wanted:
            if (model := wanted.pop()) in study.models and model not in kept:
                kept.add(model)
                wanted += [study.models[model].variant_of, study.models[model].target_only]
        return kept

    def _settings(self, study: StudyFile) -> dict[str, object]:
        settings = {plain_key(name): value for name, value in study.settings.items()}
        for text in self.settings:
            name, equals, value = text.partition("=")
            if not equals:
                raise CdrecError(f"--set takes NAME=VALUE, such as dim=64, not {text!r}.")
            settings[plain_key(name)] = value.strip()
        return settings


WHOLE = Part()
