"""The whole job from Python. docs/python.md is its manual. Only training and recommending load torch."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from html import escape
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict, Unpack

import pandas as pd

from cdrec.data.audit import audit, describe, source_overlaps
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import MANIFEST
from cdrec.data.prepare.inputs import Sources, listed
from cdrec.data.prepare.job import PrepareJob, resolve_additions
from cdrec.data.readers.items import Items, listed_ids, read_items
from cdrec.data.readers.tables import Input
from cdrec.errors import CdrecError
from cdrec.evaluation.results import per_user_table, protocol_name
from cdrec.folders import is_unused, require_unused
from cdrec.runs import stored
from cdrec.runs.recipe import Recipe
from cdrec.runs.records import DATA, RunConfig, RunMetrics
from cdrec.runs.results import results_for
from cdrec.runs.sources import USE_CONTENT, USE_SOURCE, with_source_choice
from cdrec.serving.catalogue import ItemFilter
from cdrec.serving.service import Service
from cdrec.spelling import printable, suggestion
from cdrec.stats.margin import Margin
from cdrec.tuning.spaces import parse_changes, search_space, typed_settings

if TYPE_CHECKING:
    from cdrec.advice.decision import Decision
    from cdrec.serving.request import Request
    from cdrec.workers.executors import Workers

logger = logging.getLogger(__name__)

Place = str | Path
_SOURCE_COLUMNS = ["source", "verdict", "difference", "interval", "without", "validation_difference", "users", "groups"]
Users = str | int | Iterable[str | int]
OnUnknown = Literal["popular", "error"]


class ListOptions(TypedDict, total=False):
    """The options of `Run.recommend`, `stream` and `explain`."""

    history: Items | None  # the events of new users
    allowed: Items | None
    exclude: Items | None
    where: Mapping[str, object] | None  # items' attributes, such as {"brand": "Acme"}
    domain: Domain  # of the listed items; the target by default
    as_evaluated: bool  # the lists behind the test metrics, which can hold the users' test items
    on_unknown: OnUnknown  # for an unknown user or an empty basket; popular items by default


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
        self._service = Service(self._stored, *self._reopening)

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

    def warm_up(self) -> Self:
        """Load the weights and build all that requests need, as before a server forks its workers."""
        with self._service.turn:
            self._service.warm_up()
        return self

    def recommend(self, users: Users | None = None, k: int = 10, **options: Unpack[ListOptions]) -> pd.DataFrame:
        """The best items that these users lack: new users with this `history`, or else everyone."""
        with self._service.turn:
            return _whole(self._lists(users, k, options)[1])

    def stream(self, users: Users | None = None, k: int = 10, **options: Unpack[ListOptions]) -> Iterator[pd.DataFrame]:
        """The lists of `recommend` in blocks of users, so that everyone's need not fit in memory."""
        with self._service.turn:
            _, blocks = self._lists(users, k, options)
        while True:
            with self._service.turn:
                block = next(blocks, None)
            if block is None:
                return
            yield block

    def explain(self, users: Users | None = None, k: int = 10, **options: Unpack[ListOptions]) -> pd.DataFrame:
        """What is behind the lists that `recommend` gives: the user's items, or PGPRec's prompts."""
        from cdrec.serving.reasons import reasons

        if users is None and options.get("history") is None:
            raise CdrecError("Give the users to explain, or a history.")
        with self._service.turn:
            request, blocks = self._lists(users, k, options)
            return reasons(self._service.recommender, request, _whole(blocks))

    def _lists(self, users: Users | None, k: int, options: ListOptions) -> tuple[Request, Iterator[pd.DataFrame]]:
        if unknown := options.keys() - ListOptions.__optional_keys__:
            raise TypeError(
                f"Lists have no option {min(unknown)!r}. {suggestion(min(unknown), ListOptions.__annotations__)}"
            )
        recommender = self._service.recommender
        request = recommender.request(
            _domain(options.get("domain", "target")),
            users,
            options.get("history"),
            as_evaluated=options.get("as_evaluated", False),
            must_know=_is_error(options.get("on_unknown", "popular")),
        )
        chosen = ItemFilter(options.get("allowed"), options.get("exclude"), options.get("where"))
        return request, recommender.lists(request, _count("k", k), chosen)

    def similar(
        self,
        items: Items,
        k: int = 10,
        *,
        domain: Domain = "target",
        item_domain: str | None = None,
        allowed: Items | None = None,
        exclude: Items | None = None,
        where: Mapping[str, object] | None = None,
        on_unknown: OnUnknown = "error",
    ) -> pd.DataFrame:
        """For each of these items, of any domain, the items of `domain` that are most like it.

        `item_domain` says whose the ids are, where several domains use them for different items.
        """
        with self._service.turn:
            similar = self._service.similar(_domain(domain))
            ids = listed_ids(items) if isinstance(items, str) else read_items(items)
            return similar(ids, item_domain, _count("k", k), ItemFilter(allowed, exclude, where), _is_error(on_unknown))

    def vectors(self, domain: Domain = "target") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Users x coordinates, and items x coordinates, by id. `users @ items.T` gives the scores."""
        with self._service.turn:
            users, items = self._service.recommender.vectors(_domain(domain))
        return users, items.droplevel("title")

    def update(self, events: Sources = None, *, out: Place, meta: Sources = None, **options: Any) -> Run:
        """A new run at `out` that has taken in these events and descriptions of items, without training.

        `options` are those of `cdrec update`. The new run's `config["update"]` says what it could take in.
        """
        from cdrec.serving.updates import update_run

        additions = resolve_additions(options | {"events": events, "meta": meta})
        require_unused(_path(out))
        with self._service.turn:
            update_run(self._service.recommender.loaded, additions, _path(out))
        return Run(out, recipe=self._reopening[1], device=self._reopening[2])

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
    data: Data | Place | None = None,
    *,
    out: Place,
    minutes: float = 10,
    device: str = "auto",
    workers: int | None = None,
    threads: int | None = None,
    ray: str | bool = False,
    **options: Any,
) -> Advice:
    """Learn whether the sources help and which model to use, from a dataset or from the `options` of `prepare`.

    `out` gets the report and the chosen model. The same call resumes there.
    """
    from cdrec.advice.advise import advise_on

    if not isinstance(data, Data | str | Path | None):
        raise CdrecError("The first argument is a prepared dataset. Give data frames by name, as target= and source=.")
    where = _workers(device, workers, threads, ray)
    decision = advise_on(None if data is None else _path(data), options, _path(out), minutes, where)
    return Advice(decision, _path(out), where.device_here)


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
    kernel = _take_kernel(recipe, settings)
    settings = _with_paths(settings)
    switch = {name: settings.pop(name) for name in (USE_SOURCE, USE_CONTENT) if isinstance(settings.get(name), bool)}
    settings, names = with_source_choice(
        recipe.settings, typed_settings(recipe, settings) | switch, None if sources is None else listed(sources)
    )
    chosen = recipe.settings(**settings)
    seed = _count("seed", seed, least=0)
    with kernel:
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
    workers: int | None = None,
    threads: int | None = None,
    ray: str | bool = False,
    **settings: Any,
) -> Tuning:
    """Search a model's settings on the validation data. Those that are given are fixed. The same call resumes in `out`.

    `search` changes the space: `{"layers": [1, 2], "lr": {"low": 1e-4, "high": 0.1, "log": True}}`.
    """
    from cdrec.tuning.search import tune_in
    from cdrec.tuning.trials import Search

    recipe = Recipe.load(str(model))
    kernel = _take_kernel(recipe, settings)
    fixed = typed_settings(recipe, _with_paths(settings))
    changes = search if isinstance(search, Mapping) else parse_changes(listed(search))
    chosen = Search(recipe, fixed, search_space(recipe, fixed, changes), _count("seed", seed, least=0))
    with kernel:
        found = tune_in(
            _path(out), chosen, _path(data), _count("trials", trials), _workers(device, workers, threads, ray)
        )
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


def _whole(blocks: Iterator[pd.DataFrame]) -> pd.DataFrame:
    first, *others = blocks
    return pd.concat([first, *others], ignore_index=True) if others else first


def _is_error(on_unknown: OnUnknown) -> bool:
    if on_unknown not in ("popular", "error"):
        raise CdrecError(f"on_unknown must be popular or error, not {on_unknown!r}.")
    return on_unknown == "error"


def _with_paths(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: str(_path(each)) if isinstance(each, Run | Path) else each for name, each in settings.items()}


def _path(place: Data | Run | Place) -> Path:
    """The absolute path, since a notebook may change its folder later."""
    return place.path if isinstance(place, Data | Run) else Path(place).expanduser().absolute()


def _count(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int | Integral) or int(value) < least:
        raise CdrecError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def _workers(device: str, workers: int | None, threads: int | None, ray: str | bool) -> Workers:
    from cdrec.workers.executors import Workers

    return Workers(
        device,
        None if workers is None else _count("workers", workers),
        None if threads is None else _count("threads", threads),
        "auto" if ray is True else ray or None,
    )


def _take_kernel(recipe: Recipe, settings: dict[str, Any]) -> AbstractContextManager[None]:
    """Remove the choice of a kernel from the settings, unless the recipe has a setting of that name."""
    from cdrec.graph.backend import using_kernel

    is_own = any(each.name == "kernel" for each in recipe.settings.describe())
    return using_kernel("dgl" if is_own else settings.pop("kernel", "dgl"))


def _domain(name: Domain) -> Domain:
    if name not in DOMAINS:
        raise CdrecError(f"domain must be source or target, not {name!r}.")
    return name


def _card(title: str, table: pd.DataFrame | None = None) -> str:
    figures = "" if table is None else table.to_html(float_format="{:.4f}".format, na_rep="")
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{figures}</div>'
