"""The base of sequence models, which predict the next item of a known domain from a prefix of the mixed sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.sequences import PADDING, Sequences
from cdrec.models.base import Model, Scorer, SequenceBatch
from cdrec.models.layers import beside, dot_scorer, table, take
from cdrec.nn.softmax import Output, total_cross_entropy

_INPUTS_AT_ONCE = 128  # of like length, when ranking


@dataclass(frozen=True)
class Shape:
    """The settings that every sequence model has."""

    dim: int
    max_length: int
    dropout: float = 0
    sampled_softmax: int | None = None

    @classmethod
    def of(cls, settings: Any) -> Shape:
        return cls(settings.dim, settings.max_length, settings.dropout, settings.sampled_softmax)


class Prefixes(NamedTuple):
    """The prefixes to predict from. Each is a row of a padded batch, up to and including a slot."""

    row: Tensor
    slot: Tensor
    in_target: Tensor  # whether the item to predict is

    def of(self, states: Tensor) -> Tensor:
        """Each prefix's last state, from [rows, slots, width] to [prefixes, width]."""
        return take(states.flatten(0, 1), self.row * states.shape[1] + self.slot)

    def either(self, source: Tensor, target: Tensor) -> Tensor:
        """Each prefix's row for the domain that it predicts."""
        return target.where(beside(self.in_target[:, None], target), source)

    def select(self, keep: Tensor) -> Prefixes:
        return Prefixes(*(column[keep] for column in self))


def embed(vectors: Tensor, items: Tensor) -> Tensor:
    """Look up the vectors of padded item sequences. Padding gets zeros."""
    return take(vectors, items.clamp(min=0)) * beside(items != PADDING, vectors)[..., None]


class SequenceModel(Model):
    """The base class of next-item models, trained by cross-entropy at every prefix.

        P(next item | prefix, its domain d) = softmax(W_d state(prefix) + b_d)

    A subclass implements `states`, and `outputs` for `W` and `b`.
    """

    domains = DOMAINS
    scores_strangers = True
    reads_order = True

    def __init__(self, history: History, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.n_source = history.source.n_items
        self.n_items = self.n_source + history.target.n_items

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        """A vector for each prefix, which nothing after the prefix may change. `items` is padded on the right."""
        raise NotImplementedError

    def outputs(self) -> list[Output]:
        """Each domain's output layer: the item vectors and biases that turn a state into logits."""
        raise NotImplementedError

    def item_parameters(self) -> list[Tensor]:
        return [each for name, each in self.named_parameters() if name.startswith(("table", "output_layers"))]

    def tied(self, vectors: Tensor) -> list[Output]:
        """Output layers that reuse the input table, without biases."""
        return [(part, None) for part in vectors.split([self.n_source, self.n_items - self.n_source])]

    def in_domain(self, items: Tensor, domain: Domain) -> Tensor:
        first, end = (0, self.n_source) if domain == "source" else (self.n_source, self.n_items)
        return (items >= first) & (items < end)

    def examples(self, batch: SequenceBatch) -> tuple[Tensor, Prefixes, Tensor]:
        """The inputs, every prefix that has a next item, and those items."""
        row, slot = (batch.items[:, 1:] != PADDING).nonzero().unbind(1)
        targets = batch.items[row, slot + 1]
        return batch.items[:, :-1], Prefixes(row, slot, targets >= self.n_source), targets

    def next_item_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """The summed cross-entropy of the targets. Each softmax spans the domain of its target alone."""
        total = states[:0].sum()  # a zero that has a gradient
        for domain, output, first in zip(DOMAINS, self.outputs(), (0, self.n_source), strict=True):
            if len(rows := self.in_domain(targets, domain).nonzero()[:, 0]):
                own = take(states, rows), output, beside(targets[rows] - first, states)
                total = total + total_cross_entropy(*own, self.shape.sampled_softmax)
        return total

    def loss(self, batch: SequenceBatch) -> Tensor:
        items, at, targets = self.examples(batch)
        return self.next_item_loss(self.states(items, at), targets) / batch.usual_targets

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return dot_scorer(self.after_latest(domain, history, self.states), *self.outputs()[DOMAINS.index(domain)])

    def after_latest(self, domain: Domain, history: History, read: Callable[[Tensor, Prefixes], Tensor]) -> Scorer:
        """A function from users to the result of `read` on their latest events."""
        sequences = Sequences.of(history)

        def of_users(user: Tensor) -> Tensor:
            items = torch.from_numpy(sequences.latest(user.cpu().numpy(), self.shape.max_length))
            lengths = (items != PADDING).sum(1).clamp(min=1)
            order = lengths.argsort(stable=True)
            parts = []
            for rows in order.split(_INPUTS_AT_ONCE):
                last = lengths[rows] - 1
                in_target = torch.full_like(rows, domain == "target", dtype=torch.bool)
                at = Prefixes(torch.arange(len(rows)), last, in_target)
                parts.append(read(items[rows, : int(last[-1]) + 1], at))
            return take(torch.cat(parts), order.argsort())

        return of_users


class OutputLayers(nn.Module):
    """Item vectors and biases for each domain that are not tied to the input table."""

    def __init__(self, history: History, width: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(table(history[domain].n_items, width) for domain in DOMAINS)
        # Were popularity not known from the start, the quickest way to learn it would be to ignore the input.
        counts = (torch.from_numpy(history[domain].item_degree + 1).float() for domain in DOMAINS)
        self.biases = nn.ParameterList(each.log() for each in counts)

    def forward(self) -> list[Output]:
        return list(zip(self.weights, self.biases, strict=True))
