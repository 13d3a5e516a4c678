"""DisenCDR (Cao et al., SIGIR 2022): variational graph encoders for a user's shared and specific tastes."""

import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, Domain, History
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer
from cdrec.models.losses import bce_sum
from cdrec.models.transfer.variational import Depth, Normal, first_table
from cdrec.nn.dropout import dropout


class Variational(nn.Module):
    """A variational graph encoder: blocks whose last gives each node's mean and scale."""

    def __init__(self, depth: Depth, out: Adjacency, back: Adjacency, drops_last: bool) -> None:
        super().__init__()
        self.blocks = depth.blocks()
        self.edges = out, back
        self.dropout = depth.dropout
        self.drops_last = drops_last

    def forward(self, x: Tensor) -> Normal:
        *hidden, last = self.blocks
        for block in hidden:
            x = block(*self.edges, dropout(x, self.dropout, self.training))[0].relu()
        return Normal(*last(*self.edges, dropout(x, self.dropout, self.training and self.drops_last)))


class Side(nn.Module):
    """One domain's tables and encoders."""

    def __init__(self, graph: InteractionGraph, depth: Depth) -> None:
        super().__init__()
        to_items = graph.users_of_items
        to_users = graph.items_of_users
        self.edges = to_items, to_users
        self.users, self.shared_users, self.items = (
            first_table(len(edges.degree), depth.dim) for edges in (to_users, to_users, to_items)
        )
        self.of_users = Variational(depth, to_items, to_users, drops_last=True)
        self.auxiliary = Variational(depth, to_items, to_users, drops_last=False)
        self.of_items = Variational(depth, to_users, to_items, drops_last=True)
        self.shared_blocks = depth.blocks()
        self.degree = to_users.degree


class DisenCDR(Model):
    """Variational user vectors, with a part for each domain and a part that both share.

        score(u, i) = (z_shared + z_specific) . z_i, with samples in training and means at test
        loss = sum_d BCE_d + kl_weight * ((1 - beta) KL(shared) + sum_d KL_d)
        KL_d = KL(specific_d) + KL(items_d) + beta KL(shared || auxiliary_d)

    A KL term with one argument is from the standard normal.
    """

    domains = DOMAINS
    replayable = True

    def __init__(self, history: History, depth: Depth, device: torch.device, *, beta: float, kl_weight: float) -> None:
        super().__init__()
        self.source, self.target = (Side(InteractionGraph(history[domain], device), depth) for domain in DOMAINS)
        self.sides = {"source": self.source, "target": self.target}
        self.source_share = self.source.degree / (self.source.degree + self.target.degree).clamp(min=1)
        self.dropout = depth.dropout
        self.beta = beta
        self.kl_weight = kl_weight
        self.is_warm = True  # a warm-up trains the specific encoders alone

    def shared(self) -> Normal:
        """The users' shared Gaussians: both domains' encodings, mixed at each layer by the user's degrees."""
        inputs: list[Tensor] = [side.shared_users for side in self.sides.values()]
        layers = len(self.source.shared_blocks)
        for layer in range(layers):
            is_last = layer == layers - 1
            source, target = (
                side.shared_blocks[layer](*side.edges, dropout(x, self.dropout, self.training and not is_last))
                for side, x in zip(self.sides.values(), inputs, strict=True)
            )
            if not is_last:
                inputs = [torch.lerp(target[0].relu(), source[0].relu(), self.source_share)] * 2
        return Normal(*(torch.lerp(*heads, self.source_share) for heads in zip(target, source, strict=True)))

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        shared = self.shared() if self.is_warm else None
        fit = []
        divergence = [(1 - self.beta) * shared.divergence()] if shared else []
        for domain in DOMAINS:
            side = self.sides[domain]
            user, chosen = batch[domain]
            users = side.of_users(side.users)
            items = side.of_items(side.items)
            vectors = users.sample(user)
            divergence += [users.divergence(), items.divergence()]
            if shared:
                vectors = vectors + shared.sample(user)
                divergence.append(self.beta * shared.divergence(side.auxiliary(side.users)))
            fit.append(bce_sum((vectors[:, None] * items.sample(chosen)).sum(-1)))
        return torch.stack(fit).sum() + self.kl_weight * torch.stack(divergence).sum()

    def scorer(self, domain: Domain, history: History) -> Scorer:
        side = self.sides[domain]
        users = side.of_users(side.users).mean * (side.degree > 0)  # nothing trained the others' rows
        return dot_scorer(users + self.shared().mean, side.of_items(side.items).mean)
