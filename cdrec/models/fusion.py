"""Fusion: retrieve candidates by a blend of signals, then order them by a small network over the signals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, other_than
from cdrec.data.queries import Queries
from cdrec.graph.spectrum import leading_modes
from cdrec.models.base import Model, Scorer
from cdrec.models.layers import Dense
from cdrec.models.signals import MODES, Activity, Companions, Links, Neighbours, Signal, user_walks
from cdrec.models.time_signals import NextItem, Pace, Transitions, Trend
from cdrec.models.walk import USERS_AT_ONCE, Shoppers

_CATALOGUE_SHARE, _LEAST_DEPTH, _MOST_DEPTH = 0.04, 300, 2000
_ROWS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 22}


class Retrieved(NamedTuple):
    chances: Tensor  # users x items, between 0 and 1; -1 for the items that a user has
    candidates: Tensor  # users x depth, the likeliest first
    features: Callable[[Tensor], Tensor]  # from places in `candidates` to [users, places, features]


@dataclass(eq=False)
class Sources:
    """All that signals are computed from. For the ranker's examples, it lacks the held-out rows."""

    history: History
    links: sparse.csr_array | None
    sequence_model: Model | None
    device: torch.device
    depth: int | None = None
    modes: dict[str, Tensor] = field(default_factory=dict)

    def find_modes(self) -> dict[str, Tensor]:
        walks = (user_walks(self.history, domain, self.device) for domain in self.history.next_domains)
        return {name: leading_modes(walk, MODES) for each in walks for name, walk in each.items()}

    def signals(self, domain: Domain, known: History) -> list[Signal]:
        history, device = self.history, self.device
        shoppers = Shoppers(history, domain, device)
        signals: list[Signal] = [
            Neighbours(history, shoppers, walk, self.modes[name].to(device))
            for name, walk in user_walks(history, domain, device).items()
        ]
        signals.append(Activity(history, domain, shoppers))
        signals += [Companions(history, of, domain, device) for of in (domain, other_than(domain)) if len(history[of])]
        if self.links is not None:
            signals.append(Links(history, domain, self.links, device))
        if history.has_times:
            signals += [Transitions(history, domain, device), Pace(history, domain, device)]
        if history.split == "temporal":
            signals.append(Trend(history, domain, device))
        if self.sequence_model:
            signals.append(NextItem(self.sequence_model.eval().scorer(domain, known), device))
        return signals

    def retriever(self, domain: Domain, known: History) -> Callable[[Tensor], Retrieved]:
        """`known` holds the users' events so far."""
        signals, everyone, n_items = self.signals(domain, known), Queries.of(known), known[domain].n_items
        depth = min(n_items, self.depth or min(max(int(_CATALOGUE_SHARE * n_items), _LEAST_DEPTH), _MOST_DEPTH))

        def retrieve(user: Tensor) -> Retrieved:
            queries = everyone[user.cpu().numpy()]
            evidence = [signal(queries) for signal in signals]
            blend, *others = (each.chances for each in evidence if each.chances is not None)
            for chances in others:
                blend += chances
            chances = blend.div_(blend.sum(0).clamp_(min=1e-9)).T.contiguous()
            chances[queries.places[:, known.pooled_items(DOMAINS, domain)].nonzero()] = -1
            values, candidates = chances.topk(depth)

            def features(places: Tensor) -> Tensor:
                items, rough = candidates.gather(1, places), values.gather(1, places).clamp_(min=0)
                parts = [rough.mul_(n_items).add_(0.01).log_()[..., None]]
                parts += [part for each in evidence for part in each.features(items)]
                return torch.cat([part.expand(*items.shape, -1) for part in parts], dim=2)

            return Retrieved(chances, candidates, features)

        return retrieve


class Lists(NamedTuple):
    """Each is one held-out item, then rivals that were drawn from the same user's candidates."""

    features: Tensor  # [lists, 1 + rivals, features]
    stands_for: Tensor  # [lists, rivals]: how many candidates each rival represents
    weight: Tensor  # [lists]


class Ranker(Model):
    """Starts as the order of retrieval, which is feature 0, and learns a correction."""

    replayable = True

    def __init__(self, mean: Tensor, spread: Tensor, width: int) -> None:
        super().__init__()
        self.mean: Tensor
        self.spread: Tensor
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread)
        last, self.direct = Dense(-(-width // 2), 1, bias=False), Dense(len(mean), 1, bias=False)
        self.network = nn.Sequential(
            Dense(len(mean), width), nn.SiLU(), Dense(width, last.in_features), nn.SiLU(), last
        )
        for layer in (last, self.direct):
            nn.init.zeros_(layer.weight)

    def forward(self, features: Tensor) -> Tensor:
        standard = (features - self.mean).div_(self.spread)
        return features[..., 0] + (self.network(standard) + self.direct(standard))[..., 0]

    def loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        """The softmax loss over all of a user's candidates, estimated from the rivals."""
        lists = Lists(*batch)
        scores = self(lists.features.float())
        rivals = (scores[:, 1:] + lists.stands_for.clamp(min=1e-12).log()).logsumexp(1)
        return (F.softplus(rivals - scores[:, 0]) * lists.weight).mean()


class Fusion(Model):
    scores_strangers = True

    def __init__(self, sources: Sources, ranker: Ranker) -> None:
        super().__init__()
        self.sources, self.ranker, self.sequence_model = sources, ranker, sources.sequence_model
        self.domains = sources.history.next_domains

    def scorer(self, domain: Domain, history: History) -> Scorer:
        retrieve = self.sources.retriever(domain, self.sources.history.input_from(history))

        def score(user: Tensor) -> Tensor:
            """The candidates score 2 or more. The other items follow them in the order of retrieval."""
            chances, candidates, features = retrieve(user)
            rows = features(torch.arange(candidates.shape[1], device=user.device).expand_as(candidates)).flatten(0, 1)
            scores = torch.cat([self.ranker(x) for x in rows.split(_ROWS_AT_ONCE[user.device.type])])
            scores = scores.view_as(candidates)
            return chances.scatter_(1, candidates, scores - scores.amin(1, keepdim=True) + 2)

        return lambda user: torch.cat([score(block) for block in user.split(USERS_AT_ONCE)])
