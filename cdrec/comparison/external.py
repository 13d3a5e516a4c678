"""Other toolkits' results as systems of a comparison."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from cdrec.comparison.records import ModelSummary
from cdrec.comparison.systems import System, by_metric
from cdrec.data.dataset import Dataset
from cdrec.data.history import COLD_BELOW, DOMAINS, Domain
from cdrec.data.readers.results import is_trec_run, read_qrels, read_trec_run, read_user_scores
from cdrec.data.split import Split
from cdrec.errors import CdrecError
from cdrec.evaluation.lists import rank_in_lists, target_cases
from cdrec.evaluation.metrics import parse_metric, per_user
from cdrec.evaluation.results import protocol_key, protocol_name
from cdrec.runs.stored import Run

type SeedScores = dict[Domain, pd.DataFrame]  # one seed's users x metrics


@dataclass(frozen=True, eq=False)
class KnownSplit:
    """What is known about the split that the files should be results on."""

    run: Run | None
    data: Path | None
    qrels: Path | None

    @cached_property
    def dataset(self) -> Dataset | None:
        return self.run.dataset(self.data) if self.run else Dataset.load(self.data) if self.data else None

    @cached_property
    def cases(self) -> pd.DataFrame:
        if self.qrels:
            return read_qrels(self.qrels)
        if self.dataset is None:
            raise CdrecError("A TREC run needs test cases. Give --data, --qrels, or a cdrec run beside it.")
        return target_cases(self.dataset)


@dataclass(frozen=True, eq=False)
class ExternalSystem(System):
    """A model of another toolkit, known by its TREC runs or its tables of per-user scores."""

    files: list[Path]
    seeds: list[SeedScores]
    caveats: list[str]
    dataset: Dataset | None

    @property
    def paths(self) -> list[Path]:
        return self.files

    @property
    def domains(self) -> list[Domain]:
        return [domain for domain in DOMAINS if domain in self.seeds[0]]

    def per_user(self, domain: Domain, metrics: list[str], negatives: int | None) -> dict[str, pd.DataFrame]:
        return by_metric([seed[domain] for seed in self.seeds], metrics)

    def cold_users(self, domain: Domain) -> pd.Index | None:
        if self.dataset is None:
            return None
        return self.dataset.user_ids[self.dataset.interactions(domain, Split.TRAIN).user_degree < COLD_BELOW]

    def describe(self) -> ModelSummary:
        return {
            "model": self.name,
            "labels": ["other toolkit"],
            "deterministic": False,
            "seeds": list(range(len(self.seeds))),
            "encoder_seeds": [],
            "runs": list(map(str, self.files)),
            "caveats": self.caveats,
        }


def read_external(
    files: Sequence[tuple[str | None, Path]], split: KnownSplit, metrics: list[str], negatives: int | None
) -> list[ExternalSystem]:
    """Read other toolkits' files as systems.

    Files that were given one name are the seeds of one model.
    """
    found: dict[str, ExternalSystem] = {}
    stems = [path.name.partition(".")[0] for _, path in files]
    for (given, path), stem in zip(files, stems, strict=True):
        read = _from_lists if is_trec_run(path) else _from_table
        parts = list(read(path, split, metrics, negatives))
        if given and len({model for model, _, _ in parts}) > 1:
            raise CdrecError(f"{path} holds several models, so it cannot be named {given!r}.")
        for model, seed, caveat in parts:
            name = given or model or (stem if stems.count(stem) == 1 else str(path))
            system = found.setdefault(name, ExternalSystem(name, [], [], [], split.dataset if split.data else None))
            if system.seeds and _users(system.seeds[0]) != _users(seed):
                raise CdrecError(f"The seeds of {name} do not have the same users: see {path}.")
            if any(all(other[domain].equals(seed[domain]) for domain in seed) for other in system.seeds):
                continue  # a repeat is no evidence about training noise
            system.seeds.append(seed)
            system.files.extend({path} - {*system.files})
            system.caveats.extend({f"{name} {caveat}"} - {*system.caveats} if caveat else ())
    return list(found.values())


def _users(seed: SeedScores) -> dict[Domain, set[str]]:
    return {domain: set(table.index) for domain, table in seed.items()}


def _from_lists(
    path: Path, split: KnownSplit, metrics: list[str], negatives: int | None
) -> Iterator[tuple[str, SeedScores, str]]:
    """Score a TREC run. Yields an empty model name, the scores, and any caveat."""
    if negatives:
        raise CdrecError(f"{path} is a TREC run, which is scored under full ranking only. Leave out --negatives.")
    ranks = rank_in_lists(read_trec_run(path), split.cases, split.dataset, str(path))
    cut = [metric for metric in metrics if not 0 < parse_metric(metric)[1] <= ranks.shortest]
    caveat = (
        f"has lists as short as {ranks.shortest}, and a test item beyond them counts as missed in {', '.join(cut)}."
    )
    yield "", {"target": per_user(ranks.user, ranks.rank, metrics)}, caveat if cut else ""


def _from_table(
    path: Path, split: KnownSplit, metrics: list[str], negatives: int | None
) -> Iterator[tuple[str, SeedScores, str]]:
    """Read a table of per-user scores. Yields the model's name, the scores and a caveat for each seed."""
    table = read_user_scores(path, metrics)
    caveat = f"came as scores. That they are of the same test cases, under {protocol_name(negatives)}, is not checked."
    if "protocol" in table:
        wording = rf"(^|\D){negatives}($|\D)" if negatives else r"^(full|all)\D*$"
        if not (matches := table["protocol"].map(lambda text: bool(re.search(wording, text.lower())))).any():
            raise CdrecError(
                f"{path} is of {table['protocol'].iloc[0]!r}, not {protocol_key(negatives)!r}. See --negatives."
            )
        table = table[matches]
    table = table.assign(
        **{name: table.get(name, default) for name, default in (("model", ""), ("seed", ""), ("domain", "target"))}
    )
    table["domain"] = table["domain"].str.lower()
    if not table["domain"].isin(DOMAINS).all() or not (table["domain"] == "target").any():
        raise CdrecError(f"{path}'s domain column must say target or source, and have target rows.")
    if len(twice := table[table.duplicated(["model", "seed", "domain", "user"])]):
        raise CdrecError(
            f"{path} has user {twice['user'].iloc[0]!r} twice. Tell runs apart with a model or a seed column."
        )
    for (model, _), rows in table.groupby(["model", "seed"], sort=False):
        yield (
            model,
            {domain: part.set_index("user")[metrics].sort_index() for domain, part in rows.groupby("domain")},
            caveat,
        )
