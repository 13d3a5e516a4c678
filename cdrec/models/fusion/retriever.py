"""Fusion's first stage: candidates from a blend of signals, and their features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.arrays import binary_matrix, largest_of_rows, narrowed
from cdrec.data.history import Domain, History
from cdrec.data.queries import Queries
from cdrec.errors import CdrecError
from cdrec.graph.mass import Candidates, DenseMass, Mass, SparseMass, total_of
from cdrec.memo import Memo
from cdrec.models.base import Model
from cdrec.models.fusion.signals import SIGNALS
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, joined
from cdrec.models.item_content import ItemContent
from cdrec.nn.selection import largest
from cdrec.registry import class_in

_CATALOGUE_SHARE = 0.04
_LEAST_DEPTH = 300
_MOST_DEPTH = 2000
_FILLING = 0.01


class Retrieved(NamedTuple):
    """The retriever's result for a block of users."""

    candidates: Tensor  # users x depth, the likeliest first
    chances: Tensor  # of those, between 0 and 1; -1 for an item that leaves the user's list
    of_all: Tensor | SparseMass  # every item's chances, as users x items or as the mass of a pruned retrieval
    evidence: list[tuple[Signal, Evidence]]
    n_items: int

    def features(self, places: Tensor | slice) -> Tensor:
        """The features of some places in `candidates`, as [users, places, features]."""
        items, chances = (
            each[:, places] if isinstance(places, slice) else each.gather(1, places)
            for each in (self.candidates, self.chances)
        )
        return joined([part for _, part in self._parts(items, chances)])

    def features_by_reason(self, items: Tensor) -> tuple[Tensor, np.ndarray]:
        """The features of any items, and each feature's `Signal.reason`."""
        of_all = self.of_all
        if isinstance(of_all, SparseMass):
            parts = self._parts(items, of_all.at(Candidates(items, self.n_items))[..., 0])
        else:
            parts = self._parts(items, of_all.gather(1, items))
        reasons = np.repeat([reason for reason, _ in parts], [part.shape[2] for _, part in parts])
        return joined([part for _, part in parts]), reasons

    def _parts(self, items: Tensor, chances: Tensor) -> list[tuple[str, Tensor]]:
        candidates = Candidates(items, self.n_items)
        parts = [("", chances.clamp(min=0).mul_(self.n_items).add_(0.01).log_()[..., None])]
        parts += [(signal.reason, part) for signal, each in self.evidence for part in each.features(candidates)]
        return [(reason, part.expand(*items.shape, -1)) for reason, part in parts]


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
    _shared: Memo = field(default_factory=Memo, init=False)

    def fit_signals(self) -> dict[str, Tensor]:
        return {name: each for signal in self.signals for name, each in signal.fit(self.history, self.device).items()}

    def for_users(self, domain: Domain, known: History, node: int | None = None) -> Callable[[Tensor], Retrieved]:
        """A function from users to their candidates. `known` holds the users' events so far.

        If they are all copies of one user of the training rows, that one is the `node`.
        """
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
            self._shared,
        )
        for_all = replace(context, known=self.history)
        signals = [
            signal
            for kind in self.signals
            for signal in (
                kind.instances(context)
                if kind.reads_known
                else context.kept(kind.__name__, partial(kind.instances, for_all))
            )
        ]
        everyone = Queries.of(known)
        if node is not None:
            everyone = replace(everyone, node=np.full(known.n_users, node))
        barred = known.barred(domain)
        n_items = barred.n_items
        depth = min(n_items, self.depth or min(max(int(_CATALOGUE_SHARE * n_items), _LEAST_DEPTH), _MOST_DEPTH))
        # A pruned retrieval may reach too few items.
        filling = [context.kept("filling", partial(self._popular, domain, depth))] if self.pruned else []

        def retrieve(user: Tensor) -> Retrieved:
            queries = everyone[user.cpu().numpy()]
            evidence = [(signal, signal(queries)) for signal in signals]
            blend = total_of([*(mass for _, each in evidence for mass in each.chances), *filling], self.pruned, depth)
            if more := [(signal, each) for signal in signals if (each := signal.from_blend(blend))]:
                evidence += more
                blend = total_of([blend, *(mass for _, each in more for mass in each.chances)], self.pruned, 2 * depth)
            chances, best, of_all = _likeliest(blend.shares(), barred.of_users(queries.user), depth)
            return Retrieved(best, chances, of_all, evidence, n_items)

        return retrieve

    def _popular(self, domain: Domain, depth: int) -> SparseMass:
        popular = sparse.csr_array(self.history[domain].item_degree[None] + 1, dtype=np.float32)
        return SparseMass(largest_of_rows(popular, depth), self.device).shares(_FILLING)


def _likeliest(
    chances: Mass, barred: tuple[np.ndarray, np.ndarray], depth: int
) -> tuple[Tensor, Tensor, Tensor | SparseMass]:
    """The `depth` highest chances of each user, their items, and all chances. Barred items get -1."""
    if isinstance(chances, DenseMass):
        of_all = chances.values.T.contiguous()
        of_all[barred] = -1
        return *largest(of_all, depth), of_all
    rows = chances.rows - narrowed(binary_matrix(*barred, chances.rows.shape)) * np.float32(2)
    rows.data[rows.data < 0] = -1
    best = largest_of_rows(rows, depth)
    values, order = largest(torch.from_numpy(best.data.reshape(-1, depth)).to(chances.device), depth)
    return values, torch.from_numpy(best.indices.reshape(-1, depth)).to(order).gather(1, order), chances
