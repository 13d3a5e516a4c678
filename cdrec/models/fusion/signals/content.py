"""The signal of items' content."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.queries import Queries
from cdrec.graph.mass import Candidates, Edges, Mass, SparseMass
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, lifts
from cdrec.models.layers import take

_RECENCIES = (0, 0.6, 1)  # the last event, the last few, and all
_SHARPNESS = 3  # the power of a similarity, as an edge's weight
_NEW_ITEMS = 3  # their chances, beside those of items that the other signals reach too


class Content(Signal):
    """The candidate's likeness to the user's items of any domain, and to the items that other signals favour.

    None of it needs the candidate's own events, so it also ranks new items.
    """

    reason = "the two are described alike"

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.content is not None

    def __init__(self, context: SignalContext) -> None:
        content = context.content
        assert content is not None
        history = context.history
        device = self.device = context.device
        own = context.columns
        shown = content.stand_ins[own]
        self.views = [_Terms(terms, shown, device) for terms in content.terms.values()]
        self.vectors = [
            (each.to(device), each[shown].to(device)) for each in (content.topics, content.vectors) if each.shape[1]
        ]
        self.is_read = np.ones(history.n_items, np.float32)
        if history.products is not None and not history.by_time:  # see `OwnEvents`
            self.is_read[: history.source.n_items] = history.products < history.source.n_items
        self.in_domain = np.zeros(history.n_items, np.float32)
        self.in_domain[own] = 1

        nearest = content.nearest[context.domain].power(_SHARPNESS)
        # An item's own nearest point back at it, or few would reach an item that is unlike the rest.
        of_candidates = nearest[shown]
        back = sparse.vstack(
            [
                sparse.csr_array((own.start, len(shown))),
                of_candidates.T,
                sparse.csr_array((history.n_items - own.stop, len(shown))),
            ]
        )
        self.to_alike = Edges(nearest.maximum(back), device, context.pruned)
        degree = history[context.domain].item_degree
        known = of_candidates * (degree > 0)
        means = sparse.csr_array(known / (known.sum(axis=1) + 1e-3)[:, None])
        self.from_alike = Edges(means.T, device, context.pruned)
        self.boost = torch.from_numpy(np.where(degree > 0, 1, _NEW_ITEMS)[:, None]).to(device, torch.float32)
        columns = degree == 0, means @ np.log1p(degree), np.log(known.sum(axis=1) + 0.1)
        self.items = torch.from_numpy(np.stack(columns, axis=1)).to(device, torch.float32)

    def __call__(self, queries: Queries) -> Evidence:
        profiles = [queries.weights(recency) for recency in (*_RECENCIES, 1)]
        for profile, is_read in zip(profiles, [self.is_read] * len(_RECENCIES) + [self.in_domain], strict=True):
            profile.data *= is_read[profile.indices]
        steps = [self.to_alike.first_step(each) for each in profiles[:-1]]
        weights = sparse.vstack(profiles, format="csr")

        def features(candidates: Candidates) -> list[Tensor]:
            likeness = [view.cosines(weights, candidates) for view in self.views]
            for of_all, of_candidates in self.vectors:
                directions = F.normalize(SparseMass(weights, self.device).sum_of(of_all)).unflatten(
                    0, (len(profiles), -1)
                )
                likeness.append(take(of_candidates, candidates.items) @ directions.permute(1, 2, 0))
            votes = torch.cat([each.at(candidates) for each in steps], dim=2).add_(0.01).log_()
            return [*likeness, votes, take(self.items, candidates.items)]

        return Evidence([each.shares(0.3).times(self.boost) for each in steps[1:]], features)

    def from_blend(self, blend: Mass) -> Evidence:
        smooth = self.from_alike.step(blend)
        return Evidence([smooth.shares(0.6).times(self.boost)], lambda candidates: [lifts([smooth], candidates)])


class _Terms:
    """One sparse view of the content."""

    def __init__(self, terms: sparse.csr_array, shown: np.ndarray, device: torch.device) -> None:
        self.terms = terms
        self.of_candidates = terms[shown]
        self.device = device

    def cosines(self, weights: sparse.csr_array, candidates: Candidates) -> Tensor:
        """The candidates' cosines with profiles, as [users, candidates, profiles].

        `weights` weighs all items, with a row for each user in the first profile, then in the second, and so on.
        """
        users = len(candidates.items)
        profiles = weights @ self.terms
        profiles.data /= np.repeat(np.sqrt(profiles.power(2).sum(axis=1)).clip(1e-9), np.diff(profiles.indptr))
        # The table has rows for the profiles' terms alone, and a last one of zeros for all others.
        used, place = np.unique(profiles.indices, return_inverse=True)
        profile, user = np.divmod(np.repeat(np.arange(profiles.shape[0]), np.diff(profiles.indptr)), users)
        table = np.zeros((len(used) + 1, users, profiles.shape[0] // users), np.float32)
        table[place, user, profile] = profiles.data
        places = np.full(self.terms.shape[1], len(used), np.int32)
        places[used] = np.arange(len(used))
        items, rows = candidates.union
        own = self.of_candidates[items]
        edges = sparse.csr_array((own.data, places.take(own.indices), own.indptr), (len(items), len(table)))
        sums = SparseMass(edges, self.device).sum_of(torch.from_numpy(table).to(self.device).flatten(1))
        return take(sums.view(-1, table.shape[2]), rows)
