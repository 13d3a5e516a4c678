"""UniSRec (Hou et al., KDD 2022): a Transformer over items' text, which a mixture of experts adapts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.data.sequences import PADDING
from cdrec.models.base import Scorer, SequenceBatch
from cdrec.models.layers import beside, take
from cdrec.models.sequence import Prefixes, SequenceModel, Shape, embed
from cdrec.models.sequential.encoders import DomainView
from cdrec.nn.attention import PostNormAttention
from cdrec.nn.dropout import Dropout
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Dense
from cdrec.nn.softmax import Output

_EXPERTS = 8
_EXPERT_DROPOUT = 0.2
_LEAST_NOISE = 0.01
_FIRST_SD = 0.02
_DROPPED_ITEMS = 0.2
_SEQUENCE_CONTRAST = 0.001
_MOST_CONTRASTED = 2048
_NO_RIVAL = -1e4  # as a bias


class Experts(nn.Module):
    """The adaptor `sum_k g_k W_k (dropout(t) - b_k)`, with gates `g = softmax(t G)` that are noisy in training."""

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(_EXPERTS, dim, width) * _FIRST_SD)
        self.shifts, self.gates, self.noise = (nn.Parameter(torch.zeros(_EXPERTS, width)) for _ in range(3))
        self.drop = Dropout(_EXPERT_DROPOUT)

    def forward(self, text: Tensor) -> Tensor:
        logits = linear(text, self.gates)
        if self.training:
            logits = logits + torch.randn_like(logits) * (F.softplus(linear(text, self.noise)) + _LEAST_NOISE)
        offsets = -(self.weights * self.shifts[:, None]).sum(2)
        experts = linear(self.drop(text), self.weights.flatten(0, 1), offsets.flatten()).unflatten(1, (_EXPERTS, -1))
        return (logits.softmax(1)[..., None] * experts).sum(1)


class Block(nn.Module):
    """A Transformer block with a GELU network, and a normalisation after each residual."""

    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = PostNormAttention(dim, heads, dropout)
        self.network = nn.Sequential(Dense(dim, dim), nn.GELU(), Dense(dim, dim), Dropout(dropout))
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor) -> Tensor:
        x = self.attention(x)
        return self.norm(x + self.network(x))


class UniSRec(SequenceModel):
    """`score(i) = cos(Transformer(v_1 ... v_t), v_i) / temperature`, where `v_i = Experts(text_i) + table_i`.

    An item without rows lacks the second term, and so does every item without `item_ids` or in pre-training.
    """

    reads_new_items = True

    def __init__(
        self,
        history: History,
        shape: Shape,
        text: Tensor,
        *,
        blocks: int,
        heads: int,
        temperature: float,
        item_ids: bool,
    ) -> None:
        super().__init__(history, shape)
        has_rows = torch.cat([torch.from_numpy(history[domain].item_degree > 0) for domain in DOMAINS])
        self.text = text
        self.has_id = (has_rows[:, None] & item_ids).to(text)
        # As the answer to nothing, an item without rows would teach that its kind of text is never chosen.
        self.no_rivals = (~has_rows).to(text).mul_(_NO_RIVAL).tensor_split([self.n_source])
        self.table = nn.Parameter(torch.zeros(self.n_items if item_ids else 1, shape.dim), requires_grad=item_ids)
        self.experts = Experts(text.shape[1], shape.dim)
        self.positions = nn.Parameter(torch.randn(shape.max_length, shape.dim) * _FIRST_SD)
        self.first = nn.Sequential(nn.LayerNorm(shape.dim), Dropout(shape.dropout))
        self.blocks = nn.Sequential(*(Block(shape.dim, heads, shape.dropout) for _ in range(blocks)))
        self.temperature = temperature
        self.is_pretraining = False

    def freeze_encoder(self) -> None:
        self.positions.requires_grad_(False)
        self.blocks.requires_grad_(False)

    def _compose(self) -> Tensor:
        """The item vectors, which the input and the output share."""
        return self.experts(self.text).addcmul(self.table, self.has_id)

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        x = self.first(embed(self._vectors, items) + self.positions[: items.shape[1]])
        return F.normalize(at.of(self.blocks(x))) / self.temperature

    def outputs(self) -> list[Output]:
        outputs = self.kept("outputs", lambda: self.tied(F.normalize(self._vectors)))
        if not self.training:
            return outputs
        return [(vectors, bias) for (vectors, _), bias in zip(outputs, self.no_rivals, strict=True)]

    def scorer(self, domain: Domain, history: History) -> Scorer:
        self._vectors = self.kept("vectors", self._compose)
        return super().scorer(domain, history)

    def loss(self, batch: SequenceBatch) -> Tensor:
        if self.is_pretraining:
            return self.pretraining_loss(batch, torch.rand(batch.items[:, 1:].shape) >= _DROPPED_ITEMS)
        self._vectors = self._compose()
        return super().loss(batch)

    def pretraining_loss(self, batch: SequenceBatch, stays: Tensor) -> Tensor:
        """Two in-batch contrasts: prefixes against next items, and inputs against their copies of what `stays`."""
        distinct, numbers = batch.items.clamp(min=0).unique(return_inverse=True)
        self._vectors = self.experts(take(self.text, distinct))
        items, at, targets = self.examples(batch._replace(items=numbers.where(batch.items != PADDING, PADDING)))
        states = self.states(items, at)
        is_input = batch.items[:, 1:] != PADDING
        copy = DomainView(items, is_input & stays)
        rows = torch.arange(len(items))
        of_copies = self.states(copy.items, Prefixes(rows, (copy.count[:, -1] - 1).clamp(min=0), rows < 0))
        last = is_input.sum(1).cumsum(0) - 1
        of_items = sum(
            _contrast(part, F.normalize(take(self._vectors, answers)), answers)
            for part, answers in zip(states.split(_MOST_CONTRASTED), targets.split(_MOST_CONTRASTED), strict=True)
        )
        of_inputs = _contrast(take(states, last), of_copies * self.temperature, targets[last])
        return of_items / batch.usual_targets + _SEQUENCE_CONTRAST * of_inputs / len(items)


def _contrast(states: Tensor, answers: Tensor, next_items: Tensor) -> Tensor:
    """The summed cross-entropy of each state's own answer among the batch's. Rows with one next item are no rivals."""
    is_twin = (next_items[:, None] == next_items).fill_diagonal_(False)
    logits = linear(states, answers).masked_fill(beside(is_twin, states), -torch.inf)
    return (logits.logsumexp(1) - logits.diagonal()).sum()
