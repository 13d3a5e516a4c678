"""Fusion: retrieve candidates by a blend of signals, then order them by a small network over the signals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from cdrec.data.history import Domain, History
from cdrec.data.queries import Queries
from cdrec.errors import CdrecError
from cdrec.models.base import Model, Scorer
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.signals import SIGNALS
from cdrec.models.fusion.signals.base import Signal, SignalContext
from cdrec.models.fusion.walk import USERS_AT_ONCE
from cdrec.registry import class_in

_CATALOGUE_SHARE = 0.04
_LEAST_DEPTH = 300
_MOST_DEPTH = 2000
_ROWS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 22}


class Retrieved(NamedTuple):
    """The retriever's result for a block of users."""

    chances: Tensor  # users x items, between 0 and 1; -1 for the items that leave a user's list
    candidates: Tensor  # users x depth, the likeliest first
    features: Callable[[Tensor], Tensor]  # from places in `candidates` to [users, places, features]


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

    def fit_signals(self) -> dict[str, Tensor]:
        return {name: each for signal in self.signals for name, each in signal.fit(self.history, self.device).items()}

    def for_users(self, domain: Domain, known: History) -> Callable[[Tensor], Retrieved]:
        """A function from users to their candidates. `known` holds the users' events so far."""
        context = SignalContext(domain, self.history, known, self.fitted, self.links, self.sequence_model, self.device)
        signals = [signal for kind in self.signals for signal in kind.instances(context)]
        everyone = Queries.of(known)
        barred = known.barred(domain).matrix
        n_items = known[domain].n_items
        depth = min(n_items, self.depth or min(max(int(_CATALOGUE_SHARE * n_items), _LEAST_DEPTH), _MOST_DEPTH))

        def retrieve(user: Tensor) -> Retrieved:
            queries = everyone[user.cpu().numpy()]
            evidence = [signal(queries) for signal in signals]
            blend, *others = (each.chances for each in evidence if each.chances is not None)
            for chances in others:
                blend += chances
            chances = blend.div_(blend.sum(0).clamp_(min=1e-9)).T.contiguous()
            chances[barred[queries.user].nonzero()] = -1
            values, candidates = chances.topk(depth)

            def features(places: Tensor) -> Tensor:
                items = candidates.gather(1, places)
                rough = values.gather(1, places).clamp_(min=0)
                parts = [rough.mul_(n_items).add_(0.01).log_()[..., None]]
                parts += [part for each in evidence for part in each.features(items)]
                return torch.cat([part.expand(*items.shape, -1) for part in parts], dim=2)

            return Retrieved(chances, candidates, features)

        return retrieve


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

        def score(user: Tensor) -> Tensor:
            """All items' scores: 2 or more for the candidates, and the retrieval probability for the rest."""
            chances, candidates, features = retrieve(user)
            rows = features(torch.arange(candidates.shape[1], device=user.device).expand_as(candidates)).flatten(0, 1)
            scores = torch.cat([self.ranker(x) for x in rows.split(_ROWS_AT_ONCE[user.device.type])])
            scores = scores.view_as(candidates)
            return chances.scatter_(1, candidates, scores - scores.amin(1, keepdim=True) + 2)

        return lambda user: torch.cat([score(block) for block in user.split(USERS_AT_ONCE)])
