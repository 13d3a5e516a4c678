"""C2DSR (Cao et al., CIKM 2022): graphs and attention encoders for each domain and for both, and an infomax loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.sequences import PADDING, Sequences
from cdrec.graph.transitions import TransitionGraph
from cdrec.models.base import Scorer, SequenceBatch
from cdrec.models.layers import beside, table
from cdrec.models.sequence import OutputLayers, Prefixes, SequenceModel, Shape, embed
from cdrec.models.sequential.encoders import DomainView, embed_views
from cdrec.nn.attention import SelfAttention
from cdrec.nn.dropout import dropout
from cdrec.nn.softmax import Output

Losses = Literal["both", "single", "cross"]


@dataclass(frozen=True)
class Objective:
    """The settings of C2DSR's loss."""

    prediction_weight: float  # lambda; infomax gets the rest
    window: int  # the last slots of a sequence, whose predictions count
    losses: Losses = "both"
    # With its own transitions in the graphs, an input holds its answer's vector, as it never does at test.
    own_edges: bool = False


class C2DSR(SequenceModel):
    """Graph-smoothed item vectors under attention encoders, for each domain's sequence and for the mixed one.

        G = E_0 + mean(E_0 ... E_K), where E_(k+1) is the mean of each item's successors' E_k
        state = Attention_mixed(G_mixed[prefix]) + Attention_d(G_single[the prefix's items of domain d])
        loss = lambda * (cross-domain + single-domain cross-entropy) + (1 - lambda) * infomax

    The two single-domain tables are one tensor, and their two graphs one graph. Index 1 is the mixed one.
    A `tied` output is the mixed table.
    """

    def __init__(
        self,
        history: History,
        shape: Shape,
        objective: Objective,
        device: torch.device,
        *,
        layers: int,
        binary_edges: bool,
        tied: bool = False,
    ) -> None:
        super().__init__(history, shape)
        self.objective = objective
        self.layers = layers
        sequences = Sequences.of(history)
        self.window = min(objective.window, shape.max_length, int(sequences.length.max()) - 1)
        in_source = sequences.item < self.n_source
        within = np.hstack([sequences.transitions(in_source), sequences.transitions(~in_source)])
        self.graphs = [
            TransitionGraph(earlier, later, self.n_items, device, binary_edges)
            for earlier, later in (within, sequences.transitions())
        ]
        self.tables = nn.ParameterList(table(self.n_items, shape.dim) for _ in self.graphs)
        self.own_encoders = nn.ModuleList(
            SelfAttention(shape.dim, shape.max_length, shape.dropout, project=True) for _ in DOMAINS
        )
        self.mixed_encoder = SelfAttention(shape.dim, shape.max_length, shape.dropout, project=True)
        self.output_layers = None if tied else OutputLayers(history, shape.dim)
        # Held times `dim`, and zero at first. Else infomax starts with huge logits and flattens the encoders.
        self.critics = nn.ParameterList(torch.zeros(shape.dim, shape.dim) for _ in DOMAINS)
        self._for_ranking: list[Tensor] | None = None

    def item_vectors(self, unseen: Tensor | None = None) -> list[Tensor]:
        """The single-domain and the mixed item vectors after graph propagation (equations 2 and 3).

        The graphs leave out the transitions of the `unseen` sequences.
        """
        vectors = []
        hidden = [None, None] if unseen is None else self._transitions(unseen)
        for graph, first, without in zip(self.graphs, self.tables, hidden, strict=True):
            layer = first
            total = first * (1 + 1 / (self.layers + 1))
            for _ in range(self.layers):
                layer = graph.mean(dropout(layer, self.shape.dropout, self.training), without)
                total = total.add_(layer, alpha=1 / (self.layers + 1))
            vectors.append(total)
        return vectors

    def _transitions(self, sequences: Tensor) -> list[tuple[Tensor, Tensor]]:
        successors = self.single_targets(sequences), sequences[:, 1:]
        return [(sequences[:, :-1][later != PADDING], later[later != PADDING]) for later in successors]

    def _own_flows(self, items: Tensor, vectors: Tensor) -> tuple[list[DomainView], list[Tensor]]:
        views = [DomainView(items, self.in_domain(items, domain)) for domain in DOMAINS]
        inputs = embed_views(vectors, views)
        return views, [encoder(x) for encoder, x in zip(self.own_encoders, inputs, strict=True)]

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        """The mixed encoder's state plus that of the predicted domain's own (equation 15).

        Without the single-domain loss nothing fits the own states to the output, so they stay out.
        """
        own_vectors, mixed_vectors = self._for_ranking or self.item_vectors()
        mixed = at.of(self.mixed_encoder(embed(mixed_vectors, items)))
        if self.objective.losses == "cross":
            return mixed
        source, target = (
            view.latest(own, at.row, at.slot) for view, own in zip(*self._own_flows(items, own_vectors), strict=True)
        )
        return mixed + at.either(source, target)

    def after_latest(self, domain: Domain, history: History, read: Callable[[Tensor, Prefixes], Tensor]) -> Scorer:
        of_users = super().after_latest(domain, history, read)
        vectors = self.kept("item vectors", self.item_vectors)

        def with_vectors(user: Tensor) -> Tensor:
            self._for_ranking = vectors
            try:
                return of_users(user)
            finally:
                self._for_ranking = None

        return with_vectors

    def outputs(self) -> list[Output]:
        return self.output_layers() if self.output_layers else self.tied(self.tables[1])

    def single_targets(self, sequences: Tensor) -> Tensor:
        """For each slot but the last, the next item of that slot's domain, or padding."""
        targets = torch.full_like(sequences, PADDING)
        for domain in DOMAINS:
            is_own = self.in_domain(sequences, domain)
            view = DomainView(sequences, is_own)
            targets = F.pad(view.items, (0, 1), value=PADDING).gather(1, view.count).where(is_own, targets)
        return targets[:, :-1]

    def corrupted(self, items: Tensor, kept: Domain) -> Tensor:
        """The sequences with random items in place of those outside the `kept` domain (equation 11)."""
        first, end = (self.n_source, self.n_items) if kept == "source" else (0, self.n_source)
        return items.where(self.in_domain(items, kept) | (items == PADDING), torch.randint_like(items, first, end))

    def loss(self, batch: SequenceBatch) -> Tensor:
        objective = self.objective
        has_next = batch.items[:, 1:] != PADDING
        items = batch.items[:, :-1].masked_fill(~has_next, PADDING)
        own_vectors, mixed_vectors = self.item_vectors(None if objective.own_edges else batch.items)
        views, own = self._own_flows(items, own_vectors)
        corruptions = [self.corrupted(items, domain) for domain in DOMAINS if objective.prediction_weight < 1]
        mixed, *corrupt = self.mixed_encoder(embed(mixed_vectors, torch.cat([items, *corruptions]))).split(len(items))

        counts = has_next & (has_next.flip(1).cumsum(1).flip(1) <= self.window)
        row, slot = counts.nonzero().unbind(1)
        at = Prefixes(row, slot, self.in_domain(items[row, slot], "target"))
        cross = at.of(mixed)
        states = []
        targets = []
        if objective.losses != "single":
            states = [cross]
            targets = [batch.items[row, slot + 1]]
        if objective.losses != "cross":
            source, target = (view.latest(part, row, slot) for view, part in zip(views, own, strict=True))
            states.append(cross + at.either(source, target))
            targets.append(self.single_targets(batch.items)[row, slot])  # padding is in no domain, and so is skipped
        prediction = self.next_item_loss(torch.cat(states), torch.cat(targets)) / (self.window * len(items))
        if not corrupt:
            return prediction
        infomax = self._infomax(items, views, own, mixed, corrupt)
        return objective.prediction_weight * prediction + (1 - objective.prediction_weight) * infomax

    def _infomax(
        self, items: Tensor, views: list[DomainView], own: list[Tensor], mixed: Tensor, corrupt: list[Tensor]
    ) -> Tensor:
        """The infomax loss, over the rows that hold both domains (equations 9, 10, 12 and 13).

        A bilinear critic matches one domain's mean state with the other's in the mixed sequence, and not in its
        corruption.
        """
        slots = [self.in_domain(items, domain) for domain in DOMAINS]
        has_both = slots[0].any(1) & slots[1].any(1)
        total = mixed.new_zeros(())
        for side, other in ((0, 1), (1, 0)):
            anchor = _mean(own[side], views[side].items != PADDING) @ self.critics[side] / self.shape.dim
            true, false = ((anchor * _mean(states, slots[other])).sum(1) for states in (mixed, corrupt[other]))
            total = total + ((F.softplus(-true) + F.softplus(false)) * beside(has_both, true)).sum()
        return total / has_both.sum().clamp(min=1)


def _mean(states: Tensor, slots: Tensor) -> Tensor:
    shares = slots / slots.sum(1, keepdim=True).clamp(min=1)
    return (beside(shares[:, None], states).to(states.dtype) @ states).squeeze(1)
