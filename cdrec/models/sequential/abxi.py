"""ABXI (Bian et al., WWW 2025): one encoder for the mixed sequence and each domain's, with low-rank adapters."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, History
from cdrec.models.layers import beside, table, take
from cdrec.models.sequence import Prefixes, SequenceModel, Shape
from cdrec.models.sequential.encoders import DomainView, embed_views
from cdrec.nn.attention import PostNormAttention
from cdrec.nn.dropout import Dropout
from cdrec.nn.mlp import Dense
from cdrec.nn.softmax import Output

_TEMPERATURE = 0.75
_FIRST_SD = 0.02


class SwiGLU(nn.Module):
    """The gated feed-forward network `W_3 (silu(W_2 h) * W_1 h)`, about 8/3 as wide inside as `h`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        inner = max(1, dim // 3) * 8
        self.inner = Dense(dim, 2 * inner, bias=False)
        self.outer = Dense(inner, dim, bias=False)

    def forward(self, h: Tensor) -> Tensor:
        values, gates = self.inner(h).chunk(2, dim=-1)
        return self.outer(F.silu(gates) * values)


def low_rank(dim: int, rank: int) -> nn.Module:
    """The adapter `A B h`, which starts at zero."""
    down = Dense(dim, rank, bias=False)
    nn.init.zeros_(down.weight)
    return nn.Sequential(down, Dense(rank, dim, bias=False))


class Residual(nn.Module):
    """`LN(h + the sum of dropout(branch(h)))`. A branch may serve several of these."""

    def __init__(self, dim: int, dropout: float, *own: nn.Module) -> None:
        super().__init__()
        self.own = nn.ModuleList(own)
        self.drop = Dropout(dropout)
        self.norm = nn.LayerNorm(dim)

    def forward(self, h: Tensor, *shared: nn.Module) -> Tensor:
        return self.norm(sum((self.drop(branch(h)) for branch in (*shared, *self.own)), start=h))


class ABXI(SequenceModel):
    """A shared encoder, adapted to each of three sequences: the mixed one X, and each domain's own.

        g = LN(e + Attention(e)), h_k = LN_k(g + F(g) + Lo_k(g)), for k = X and the domain D of the next item
        state = LN_1D(h_X + F_invariant(h_X) + Lo'_D(h_X)) + LN_2D(h_D + F_D(h_D))
        score(i) = state . e_i / 0.75

    `F` is a SwiGLU and `Lo` an adapter. `h_D` is that of the prefix's latest item of D, or zero without one.
    """

    decouples_decay = True

    def __init__(self, history: History, shape: Shape, *, heads: int, rank: int, invariant_rank: int) -> None:
        super().__init__(history, shape)
        dim = shape.dim
        self.table = table(self.n_items, dim)
        self.positions = nn.Parameter(torch.randn(shape.max_length, dim) * _FIRST_SD)
        self.drop = Dropout(shape.dropout)
        self.attention = PostNormAttention(dim, heads, shape.dropout)
        self.network = SwiGLU(dim)
        self.invariant_network = SwiGLU(dim)
        self.mixed = Residual(dim, shape.dropout, low_rank(dim, rank))
        self.own = nn.ModuleList(Residual(dim, shape.dropout, low_rank(dim, rank)) for _ in DOMAINS)
        self.invariant = nn.ModuleList(Residual(dim, shape.dropout, low_rank(dim, invariant_rank)) for _ in DOMAINS)
        self.specific = nn.ModuleList(Residual(dim, shape.dropout, SwiGLU(dim)) for _ in DOMAINS)

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        views = [DomainView(items, self.in_domain(items, domain)) for domain in DOMAINS]
        of_all, *of_domains = (
            self.attention(self.drop(x + self.positions[: x.shape[1]]))
            for x in embed_views(self.table, [DomainView(items, torch.ones_like(items, dtype=torch.bool)), *views])
        )
        asked = [(at.in_target == (domain == "target")).nonzero()[:, 0] for domain in DOMAINS]
        states = []
        for side, (view, attended, chosen) in enumerate(zip(views, of_domains, asked, strict=True)):
            row, slot, _ = prefixes = at.select(chosen)
            mixed = self.mixed(prefixes.of(of_all), self.network)
            own = self.own[side](view.latest(attended, row, slot), self.network)
            own = own * beside(view.count[row, slot, None] > 0, own)
            states.append(self.invariant[side](mixed, self.invariant_network) + self.specific[side](own))
        return take(torch.cat(states), torch.cat(asked).argsort()) / _TEMPERATURE

    def outputs(self) -> list[Output]:
        return self.tied(self.table)
