"""The models that `advise` tries."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cdrec.data.dataset import Dataset
from cdrec.data.manifest import MANIFEST
from cdrec.runs.recipe import Recipe
from cdrec.runs.sources import with_source_choice
from cdrec.runs.stored import Run
from cdrec.storage import digest, read_json
from cdrec.workers.tasks import Training


@dataclass(frozen=True)
class Candidate:
    """A recipe with some of the dataset's sources."""

    recipe: str
    sources: tuple[str, ...] = ()
    which: str = ""  # those sources, in words
    settings: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return f"{self.recipe} {self.which}".strip()

    def folder(self, out: Path, seed: int) -> Path:
        # A source's name is the user's text, and no safe part of a path.
        sources = digest(list(self.sources), 6) if self.sources else "alone"
        return out / "runs" / f"{self.recipe}-{sources}-seed-{seed}"

    def task(self, data: Path, out: Path, seed: int, validated: Run | None = None) -> Training:
        """The task to train and test it or, given its `validated` run, to train it on every row."""
        recipe = Recipe.load(self.recipe)
        out = out.resolve()
        return Training(
            root=out,
            recipe=recipe.path.resolve(),
            recipe_sha256=recipe.sha256,
            settings=with_source_choice(recipe.settings, self.settings, self.sources)[0],
            data=data.resolve(),
            fingerprint=read_json(data / MANIFEST)["fingerprint"],
            folder=out / "final" if validated else self.folder(out, seed),
            seed=seed,
            sources=self.sources,
            validated=validated.path if validated else None,
        )


@dataclass(frozen=True)
class Ablation:
    """One model with all sources, with none, and without each."""

    whole: Candidate
    alone: Candidate
    without: dict[str, Candidate]

    @classmethod
    def of(cls, recipe: str, dataset: Dataset, settings: dict[str, Any]) -> Ablation:
        names = tuple(dataset.source_sizes)
        if not names:
            only = Candidate(recipe, settings=settings)
            return cls(only, only, {})
        whole = Candidate(recipe, names, "with all sources" if len(names) > 1 else f"with {names[0]}", settings)
        alone = Candidate(recipe, (), "without sources", settings)
        if dataset.protocol.holds_out_users:  # of whom nothing is known without a source
            alone = Candidate("popularity")
        without = {
            name: Candidate(recipe, others, f"without {name}", settings) if others else alone
            for name in names
            for others in [tuple(each for each in names if each != name)]
        }
        return cls(whole, alone, without)

    @property
    def candidates(self) -> list[Candidate]:
        return list(dict.fromkeys([self.whole, self.alone, *self.without.values()]))


def quick_baselines(dataset: Dataset) -> list[Candidate]:
    """The baselines that cost next to nothing."""
    protocol = dataset.protocol
    return [
        Candidate("popularity"),
        *[Candidate("frequency")] * (protocol.ends_at_one_moment or protocol.keeps_repeats),
    ]


def trained_baselines(dataset: Dataset) -> list[Candidate]:
    ablations = [Ablation.of(recipe, dataset, {}) for recipe in ("itemknn", "ials")]
    return list(dict.fromkeys([*(each.alone for each in ablations), *(each.whole for each in ablations)]))
