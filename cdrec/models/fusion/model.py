"""Fusion: retrieve candidates by a blend of signals, then order them by a small network over the signals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import largest_of_rows
from cdrec.data.history import Domain, History
from cdrec.data.queries import Queries
from cdrec.errors import CdrecError
from cdrec.graph.mass import Candidates, DenseMass, Mass, SparseMass, total_of
from cdrec.models.base import Model, Scorer
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.signals import SIGNALS
from cdrec.models.fusion.signals.base import Signal, SignalContext
from cdrec.models.fusion.walk import USERS_AT_ONCE
from cdrec.models.item_content import ItemContent
from cdrec.nn.selection import largest
from cdrec.registry import class_in

_CATALOGUE_SHARE = 0.04
_LEAST_DEPTH = 300
_MOST_DEPTH = 2000
_LARGE_TARGET = 400_000  # events and items
_LARGE_SOURCE = 2_000_000  # events
_FILLING = 0.01
_UNREACHED = 1e-9
_ROWS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 22}


class Retrieved(NamedTuple):
    """The retriever's result for a block of users."""

    candidates: Tensor  # users x depth, the likeliest first
    chances: Tensor  # of those, between 0 and 1; -1 for an item that leaves the user's list
    features: Callable[[Tensor | slice], Tensor]  # from places in `candidates` to [users, places, features]
    of_all: Tensor | SparseMass  # every item's chances, as users x items or as the mass of a pruned retrieval


def is_large(history: History) -> bool:
    """Whether pruned walks cost clearly less than whole ones. Those skip much of a large source by themselves."""
    return len(history.target) + history.target.n_items > _LARGE_TARGET or len(history.source) > _LARGE_SOURCE


def signal_places(names: Sequence[str]) -> dict[str, Tensor]:
    """Each signal's position in a list, as named tensors.

    A run stores them, and so keeps its own signals when others are added.
    """
    return {name: torch.tensor(place) for place, name in enumerate(names)}


def signals_at(places: Mapping[str, Tensor]) -> list[type[Signal]]:
    """The signal classes that `signal_places` recorded, in their order."""
    names = sorted(places, key=lambda name: int(places[name]))
    if unknown := set(names) - set(SIGNALS):
        raise CdrecError(f"The run needs fusion's signal {min(unknown)!r}, which this cdrec lacks.")
    return [class_in("cdrec.models.fusion.signals", name, Signal) for name in names]


@dataclass(eq=False)
class Retriever:
    """Fusion's first stage, which takes the items with the highest sum of the signals' probabilities as candidates."""

    signals: list[type[Signal]]
    history: History
    links: sparse.csr_array | None
    sequence_model: Model | None
    device: torch.device
    depth: int | None = None
    fitted: dict[str, Tensor] = field(default_factory=dict)
    pruned: bool = False
    content: ItemContent | None = None
    _built: dict[tuple[Domain, type[Signal]], list[Signal]] = field(default_factory=dict, init=False)

    def fit_signals(self) -> dict[str, Tensor]:
        return {name: each for signal in self.signals for name, each in signal.fit(self.history, self.device).items()}

    def _instances(self, kind: type[Signal], context: SignalContext) -> list[Signal]:
        if kind.reads_known:
            return kind.instances(context)
        if (context.domain, kind) not in self._built:
            self._built[context.domain, kind] = kind.instances(replace(context, known=self.history))
        return self._built[context.domain, kind]

    def for_users(self, domain: Domain, known: History) -> Callable[[Tensor], Retrieved]:
        """A function from users to their candidates. `known` holds the users' events so far."""
        context = SignalContext(
            domain,
            self.history,
            known,
            self.fitted,
            self.links,
            self.sequence_model,
            self.device,
            self.pruned,
            self.content,
        )
        signals = [signal for kind in self.signals for signal in self._instances(kind, context)]
        everyone = Queries.of(known)
        barred = known.barred(domain).matrix
        n_items = known[domain].n_items
        depth = min(n_items, self.depth or min(max(int(_CATALOGUE_SHARE * n_items), _LEAST_DEPTH), _MOST_DEPTH))
        filling = []
        if self.pruned:  # which may reach too few items
            popular = sparse.csr_array(self.history[domain].item_degree[None] + 1, dtype=np.float32)
            filling.append(SparseMass(largest_of_rows(popular, depth), self.device).shares(_FILLING))

        def retrieve(user: Tensor) -> Retrieved:
            queries = everyone[user.cpu().numpy()]
            evidence = [signal(queries) for signal in signals]
            blend = total_of([*(mass for each in evidence for mass in each.chances), *filling], self.pruned, depth)
            if more := list(filter(None, (signal.from_blend(blend) for signal in signals))):
                evidence += more
                blend = total_of([blend, *(mass for each in more for mass in each.chances)], self.pruned, 2 * depth)
            values, best, of_all = _likeliest(blend.shares(), barred[queries.user], depth)

            def features(places: Tensor | slice) -> Tensor:
                items, rough = (
                    each[:, places] if isinstance(places, slice) else each.gather(1, places) for each in (best, values)
                )
                candidates = Candidates(items, n_items)
                parts = [rough.clamp(min=0).mul_(n_items).add_(0.01).log_()[..., None]]
                parts += [part for each in evidence for part in each.features(candidates)]
                return torch.cat([part.expand(*items.shape, -1) for part in parts], dim=2)

            return Retrieved(best, values, features, of_all)

        return retrieve


def _likeliest(chances: Mass, barred: sparse.csr_array, depth: int) -> tuple[Tensor, Tensor, Tensor | SparseMass]:
    """The `depth` highest chances of each user, their items, and all chances. Barred items get -1."""
    if isinstance(chances, DenseMass):
        of_all = chances.values.T.contiguous()
        of_all[barred.nonzero()] = -1
        return *largest(of_all, depth), of_all
    rows = chances.rows - barred * np.float32(2)
    rows.data[rows.data < 0] = -1
    best = largest_of_rows(rows, depth)
    values, order = largest(torch.from_numpy(best.data.reshape(-1, depth)).to(chances.device), depth)
    return values, torch.from_numpy(best.indices.reshape(-1, depth)).to(order).gather(1, order), chances


class Fusion(Model):
    """A two-stage recommender: retrieval by a blend of signals, then re-ranking.

        p(u, i) = the sum of the signals' probabilities, normalised over the items
        score(u, i) = ranker([log(n_items p(u, i) + 0.01); the signals' features]), for the items with the highest p

    All other items follow those, in the order of `p`.
    """

    scores_strangers = True

    def __init__(self, retriever: Retriever, ranker: Ranker) -> None:
        super().__init__()
        self.retriever = retriever
        self.ranker = ranker
        self.sequence_model = retriever.sequence_model
        self.domains = retriever.history.next_domains

    def scorer(self, domain: Domain, history: History) -> Scorer:
        retrieve = self.retriever.for_users(domain, self.retriever.history.input_from(history))
        # A pruned retrieval leaves most items at 0, and popularity orders those.
        degree = self.retriever.history[domain].item_degree
        unreached = torch.from_numpy(_UNREACHED * degree / max(1, degree.max())).to(
            self.retriever.device, torch.float32
        )

        def score(user: Tensor) -> Tensor:
            """All items' scores: 2 or more for the candidates, and the retrieval probability for the rest."""
            candidates, _, features, of_all = retrieve(user)
            rows = features(slice(None)).flatten(0, 1)
            scores = torch.cat([self.ranker(x) for x in rows.split(_ROWS_AT_ONCE[user.device.type])])
            scores = scores.view_as(candidates)
            if isinstance(of_all, SparseMass):
                of_all = of_all.add_to_rows(unreached.repeat(len(user), 1))
            return of_all.scatter_(1, candidates, scores - scores.amin(1, keepdim=True) + 2)

        return lambda user: (
            score(user)
            if len(user) <= USERS_AT_ONCE
            else torch.cat([score(block) for block in user.split(USERS_AT_ONCE)])
        )
