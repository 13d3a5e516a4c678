"""The whole job from Python. docs/python.md is its manual. Only training and recommending load torch."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from cdrec.data.audit import audit, describe, source_overlaps
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import MANIFEST
from cdrec.data.prepare.inputs import Sources, listed
from cdrec.data.prepare.job import PrepareJob
from cdrec.data.readers.items import Items
from cdrec.data.readers.tables import Input
from cdrec.errors import CdrecError
from cdrec.evaluation.results import per_user_table, protocol_name
from cdrec.folders import is_unused, require_unused
from cdrec.runs import stored
from cdrec.runs.recipe import Recipe
from cdrec.runs.records import DATA, RunConfig, RunMetrics
from cdrec.runs.results import results_for
from cdrec.runs.sources import USE_CONTENT, USE_SOURCE, with_source_choice
from cdrec.spelling import printable
from cdrec.stats.margin import Margin
from cdrec.tuning.spaces import parse_changes, search_space, typed_settings

if TYPE_CHECKING:
    from cdrec.advice.decision import Decision
    from cdrec.serving.recommender import Recommender
    from cdrec.serving.request import Request

logger = logging.getLogger(__name__)

Place = str | Path
_SOURCE_COLUMNS = ["source", "verdict", "difference", "interval", "without", "validation_difference", "users", "groups"]
Users = str | int | Iterable[str | int]


class Data:
    """A prepared dataset."""

    def __init__(self, path: Place) -> None:
        self.path = _path(path)
        self._dataset = Dataset.load(self.path)

    @property
    def sizes(self) -> pd.DataFrame:
        facts = describe(self._dataset)
        sizes = pd.DataFrame({domain: facts[domain] for domain in DOMAINS}).T
        return sizes.loc[:, sizes.any()]

    @property
    def sources(self) -> pd.DataFrame:
        """Each source's size, and the users and products that it shares with the target."""
        return pd.DataFrame.from_dict(source_overlaps(self._dataset), orient="index")

    @property
    def removed(self) -> pd.DataFrame:
        """The rows that each step of `prepare` removed."""
        return pd.DataFrame(self._dataset.provenance["steps"]).set_index("step")

    def events(self, domain: Domain = "target") -> pd.DataFrame:
        """A domain's events, with the original ids and each row's split. Several sources get a `source` column."""
        rows = self._dataset.events[_domain(domain)]
        users = self._dataset.user_ids
        named = {"user": users[rows["user"]], "item": self._dataset.item_ids(domain)[rows["item"]]}
        if domain == "source" and len(self._dataset.source_sizes) > 1:
            named["source"] = self._dataset.source_of_items[rows["item"]]
        return rows[["user", "item", "split"]].assign(**named, time=pd.to_datetime(rows["time"], unit="s", utc=True))

    def items(self, domain: Domain = "target") -> pd.DataFrame:
        return self._dataset.items[_domain(domain)].copy()

    def audit(self) -> pd.Series:
        """Overlap, cold users and leaks, as `cdrec audit` gives them."""
        return pd.Series({key: value for key, value in audit(self._dataset).items() if key not in DOMAINS})

    def __repr__(self) -> str:
        return f"<cdrec.Data {self._dataset.name!r} at {self.path}>"

    def _repr_html_(self) -> str:
        return _card(self._dataset.name, self.sizes)


class Run:
    """A trained model. Its weights are loaded when a method first needs them. Threads may share it."""

    def __init__(
        self, path: Place, *, data: Data | Place | None = None, recipe: Place | None = None, device: str = "auto"
    ) -> None:
        self.path = _path(path)
        self._stored = stored.Run.load(self.path)
        self._reopening = (None if data is None else _path(data), None if recipe is None else _path(recipe), device)
        self._turn = threading.Lock()
        self._loaded: Recommender | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle, without the weights, which another process loads for itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_turn", "_loaded")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.Lock(), _loaded=None)

    @property
    def config(self) -> RunConfig:
        return self._stored.config

    @property
    def metrics(self) -> RunMetrics:
        return self._stored.metrics

    @property
    def epochs(self) -> pd.DataFrame:
        """Loss, validation NDCG@10 and seconds of every epoch of every stage."""
        return pd.DataFrame(self._stored.epochs())

    @property
    def ranks(self) -> pd.DataFrame:
        return self._stored.test.ranks.copy()

    def evaluate(
        self,
        k: int | Sequence[int] = 10,
        *,
        negatives: int | None = None,
        per_user: bool = False,
        segments: Input | None = None,
    ) -> pd.DataFrame:
        """Test metrics, with a row for each domain and group of users, or for each user."""
        cutoffs = [_count("k", each) for each in (k if isinstance(k, Sequence) and k else [k])]
        negatives = None if negatives is None else _count("negatives", negatives)
        results = results_for(self._stored.with_segments(segments), negatives, max(cutoffs), *self._reopening)
        if per_user:
            return per_user_table(results, negatives, cutoffs)
        rows = {
            (domain, group): results.summary(domain, group, negatives, cutoffs)
            for domain in results.domains
            for group in results.groups(domain)
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["domain", "group"])
        return table.rename_axis(columns=protocol_name(negatives))

    def recommend(
        self,
        users: Users | None = None,
        k: int = 10,
        *,
        history: Items | None = None,
        allowed: Items | None = None,
        domain: Domain = "target",
        as_evaluated: bool = False,
    ) -> pd.DataFrame:
        """The best items that these users lack: new users with this `history`, or else everyone.

        `as_evaluated` gives the lists behind the test metrics, which can hold the users' test items.
        """
        with self._recommender() as recommender:
            request = recommender.request(_domain(domain), users, history, as_evaluated=as_evaluated)
            return _lists(recommender, request, k, allowed)

    def explain(
        self,
        users: Users | None = None,
        k: int = 10,
        *,
        history: Items | None = None,
        allowed: Items | None = None,
        domain: Domain = "target",
        as_evaluated: bool = False,
    ) -> pd.DataFrame:
        """What is behind the lists that `recommend` gives: PGPRec's prompts, or for a walk the user's items."""
        if users is None and history is None:
            raise CdrecError("Give the users to explain, or a history.")
        with self._recommender() as recommender:
            request = recommender.request(_domain(domain), users, history, as_evaluated=as_evaluated)
            return recommender.reasons(request, _lists(recommender, request, k, allowed))

    def vectors(self, domain: Domain = "target") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Users x coordinates, and items x coordinates, by id. `users @ items.T` gives the scores."""
        with self._recommender() as recommender:
            users, items = recommender.vectors(_domain(domain))
        return users, items.droplevel("title")

    @contextmanager
    def _recommender(self) -> Iterator[Recommender]:
        """The recommender, for one request at a time, since any model may keep state while it scores."""
        from cdrec.serving.recommender import Recommender

        with self._turn:
            self._loaded = self._loaded or Recommender.of(self._stored, *self._reopening)
            yield self._loaded

    def __repr__(self) -> str:
        return f"<cdrec.Run {self.config['model']!r} on {self.config['dataset']['name']!r} at {self.path}>"

    def _repr_html_(self) -> str:
        labels = "".join(f" [{label}]" for label in self.config["labels"])
        title = f"{self.config['model']}{labels} on {self.config['dataset']['name']}"
        return _card(f"{title}: a final model") if self._stored.is_final else _card(title, self.evaluate())


class Advice:
    """What `advise` found."""

    def __init__(self, decision: Decision, path: Path, device: str) -> None:
        from cdrec.advice.words import caveats, findings

        self.path = path
        self.model = decision.model
        self.sources = pd.DataFrame(decision.sources, columns=_SOURCE_COLUMNS)
        self.findings = findings(decision)
        self.caveats = caveats(decision)
        self.final = Run(path / "final", device=device)

    def __repr__(self) -> str:
        return "\n".join(map(printable, [*self.findings, *(f"Note: {line}" for line in self.caveats)]))


class Tuning(NamedTuple):
    """What `tune` found."""

    best: dict[str, Any]  # settings for `train`
    trials: pd.DataFrame


def advise(
    data: Data | Place | None = None, *, out: Place, minutes: float = 10, device: str = "auto", **options: Any
) -> Advice:
    """Learn whether the sources help and which model to use, from a dataset or from the `options` of `prepare`.

    `out` gets the report and the chosen model. The same call resumes there.
    """
    from cdrec.advice.advise import advise_on

    if not isinstance(data, Data | str | Path | None):
        raise CdrecError("The first argument is a prepared dataset. Give data frames by name, as target= and source=.")
    decision = advise_on(None if data is None else _path(data), options, _path(out), minutes, device)
    return Advice(decision, _path(out), device)


def prepare(source: Sources = None, target: Input | None = None, *, out: Place, **options: Any) -> Data:
    """Turn data frames or files into a dataset. `options` are those of `cdrec prepare`, such as `split="temporal"`.

    `source` is one, a list, or a dict by name.
    `columns` names unusual columns by role: `{"user": "shopper"}`. The very same dataset at `out` is no error.
    """
    job = PrepareJob.resolve(options | {"source": source, "target": target})
    if not (out := _path(out)).joinpath(MANIFEST).exists():
        require_unused(out)
    dataset = job.run()
    if is_unused(out) or not dataset.is_like(Dataset.load(out)):
        dataset.save(out)
    return Data(out)


def train(
    model: Place,
    data: Data | Place,
    *,
    out: Place,
    seed: int = 0,
    device: str = "auto",
    refit: bool = False,
    final: bool = False,
    sources: str | Sequence[str] | None = None,
    **settings: Any,
) -> Run:
    """Train a shipped model, or a recipe's file. `settings` are its options, such as `epochs=20`.

    The same call resumes an interrupted run in `out`, and returns a finished one.
    """
    from cdrec.runs.execute import train_run

    recipe = Recipe.load(str(model))
    settings = _with_paths(settings)
    switch = {name: settings.pop(name) for name in (USE_SOURCE, USE_CONTENT) if isinstance(settings.get(name), bool)}
    settings, names = with_source_choice(
        recipe.settings, typed_settings(recipe, settings) | switch, None if sources is None else listed(sources)
    )
    chosen = recipe.settings(**settings)
    seed = _count("seed", seed, least=0)
    train_run(recipe, chosen, _path(data), _path(out), seed, device, refit, final=final, reuse=True, sources=names)
    own_recipe = None if recipe.is_shipped and recipe.name == model else recipe.path
    return Run(out, data=None if (_path(out) / DATA).exists() else data, recipe=own_recipe, device=device)


def tune(
    model: Place,
    data: Data | Place,
    *,
    out: Place,
    trials: int = 20,
    seed: int = 0,
    search: Mapping[str, Any] | Sequence[str] = (),
    device: str = "auto",
    **settings: Any,
) -> Tuning:
    """Search a model's settings on the validation data. Those that are given are fixed. The same call resumes in `out`.

    `search` changes the space: `{"layers": [1, 2], "lr": {"low": 1e-4, "high": 0.1, "log": True}}`.
    """
    from cdrec.tuning.search import Search, tune_in

    recipe = Recipe.load(str(model))
    fixed = typed_settings(recipe, _with_paths(settings))
    changes = search if isinstance(search, Mapping) else parse_changes(listed(search))
    chosen = Search(recipe, fixed, search_space(recipe, fixed, changes), _count("seed", seed, least=0))
    found = tune_in(_path(out), chosen, _path(data), _count("trials", trials), device)
    rows = [
        {"trial": each["number"], "state": each["state"], **each["settings"], "score": each["score"]} for each in found
    ]
    return Tuning(chosen.best(found), pd.DataFrame(rows).set_index("trial"))


def load(path: Place, *, data: Data | Place | None = None, recipe: Place | None = None, device: str = "auto") -> Run:
    """Open a run. Give `recipe` if that is your own, and for a run of format 1 `data` if its dataset has moved."""
    return Run(path, data=data, recipe=recipe, device=device)


def compare(
    runs: Iterable[Run | Place],
    reference: Run | Place,
    *,
    metrics: str | Sequence[str] = (),
    negatives: int | None = None,
    margin: str | float = "5%",
    segments: Input | None = None,
    out: Place | None = None,
) -> pd.DataFrame:
    """Paired tests against the reference, with a row for each model, domain, metric and group of users.

    The metrics default to Recall@10 and NDCG@10. With `out`, the report is written too.
    """
    from cdrec.comparison.compare import compare_runs
    from cdrec.report.comparison import write_report
    from cdrec.report.prose import caveats, source_findings

    given = [reference, *([runs] if isinstance(runs, Run | Place) else runs)]
    chosen, *paths = (each.path if isinstance(each, Run) else Path(each).expanduser() for each in given)
    metrics = [metrics] if isinstance(metrics, str) else metrics
    negatives = None if negatives is None else _count("negatives", negatives)
    report = compare_runs(paths, chosen, metrics, negatives, Margin.parse(str(margin)), segments=segments)
    if out is not None:
        write_report(report, _path(out))
    for caveat in source_findings(report) + caveats(report):
        logger.warning(f"Note: {printable(caveat)}")
    table = pd.DataFrame(report.comparisons)
    first = ["model", "domain", "metric", "group", "reference_mean", "difference", "p_difference_holm", "verdict"]
    return table[[*first, *table.columns.difference(first, sort=False)]]


def _lists(recommender: Recommender, request: Request, k: int, allowed: Items | None) -> pd.DataFrame:
    return pd.concat(recommender.lists(request, _count("k", k), allowed), ignore_index=True)


def _with_paths(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: str(_path(each)) if isinstance(each, Run | Path) else each for name, each in settings.items()}


def _path(place: Data | Run | Place) -> Path:
    """The absolute path, since a notebook may change its folder later."""
    return place.path if isinstance(place, Data | Run) else Path(place).expanduser().absolute()


def _count(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise CdrecError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def _domain(name: Domain) -> Domain:
    if name not in DOMAINS:
        raise CdrecError(f"domain must be source or target, not {name!r}.")
    return name


def _card(title: str, table: pd.DataFrame | None = None) -> str:
    figures = "" if table is None else table.to_html(float_format="{:.4f}".format, na_rep="")
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{figures}</div>'
