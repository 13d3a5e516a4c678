"""CDRIB (Cao et al., ICDE 2022): variational graph encoders, where a user is known by the other domain's vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, other_than
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Model, Scorer, Triples
from cdrec.models.layers import dot_scorer, take
from cdrec.models.losses import bce_sum
from cdrec.models.transfer.variational import Depth, Normal, first_table
from cdrec.nn.dropout import dropout
from cdrec.nn.mlp import Dense

_CONTRASTED_USERS = 64
_MARGIN = 0.3
_CRITIC_WIDTH = 100


class Bottleneck(nn.Module):
    """One kind of node's table and blocks. A vector is all blocks' outputs side by side, of which the last is drawn."""

    def __init__(self, depth: Depth, out: Adjacency, back: Adjacency) -> None:
        super().__init__()
        self.table = first_table(len(back.degree), depth.dim)
        self.blocks = depth.blocks()
        self.edges = out, back
        self.dropout = depth.dropout

    def forward(self) -> tuple[Tensor, Normal]:
        """All nodes' vectors, and the distribution of their last part."""
        *hidden, last = self.blocks
        layers: list[Tensor] = [self.table]
        for block in hidden:
            layers.append(block(*self.edges, dropout(layers[-1], self.dropout, self.training))[0].relu())
        normal = Normal(*last(*self.edges, dropout(layers[-1], self.dropout, self.training)))
        drawn = normal.mean + normal.sd * torch.randn_like(normal.mean) if self.training else normal.mean
        return torch.cat([*layers[1:], drawn], dim=1), normal


class CDRIB(Model):
    """An information bottleneck in each domain, through which a user's vector must predict the other domain.

        score_d(u, i) = z_u . z_i, with z_u from the other domain's encoder, if the user has rows there
        loss = sum_d (BCE_d + kl_weight * (beta KL(users_d) + KL(items_d))) + contrast

    In the contrast, an MLP must score a shared user's two vectors above a pair of two users', by a margin.
    """

    domains = DOMAINS
    replayable = True

    def __init__(self, history: History, depth: Depth, device: torch.device, *, beta: float, kl_weight: float) -> None:
        super().__init__()
        self.users = nn.ModuleDict()
        self.items = nn.ModuleDict()
        for domain in DOMAINS:
            graph = InteractionGraph(history[domain], device)
            self.users[domain] = Bottleneck(depth, graph.users_of_items, graph.items_of_users)
            self.items[domain] = Bottleneck(depth, graph.items_of_users, graph.users_of_items)
        self.critic = nn.Sequential(
            Dense(2 * depth.dim * depth.layers, depth.dim),
            nn.ReLU(),
            Dense(depth.dim, _CRITIC_WIDTH),
            nn.ReLU(),
            Dense(_CRITIC_WIDTH, 1),
            nn.Sigmoid(),
        )
        has_rows = {domain: history[domain].user_degree > 0 for domain in DOMAINS}
        self.has_rows = {domain: torch.from_numpy(each[:, None]).to(device) for domain, each in has_rows.items()}
        self.shared = torch.from_numpy(history.shared_users).to(device)
        self.beta = beta
        self.kl_weight = kl_weight

    def _known_by(self, domain: Domain, users: dict[Domain, Tensor], user: Tensor) -> Tensor:
        other = other_than(domain)
        return take(users[other], user).where(self.has_rows[other][user], take(users[domain], user))

    def contrast(self, source: Tensor, target: Tensor, users: Tensor) -> Tensor:
        """`users` has three rows: shared users, and the others whose source and target vectors they are paired with."""
        own, other_source = take(source, users[:2]).unbind()
        same, other_target = take(target, users[::2]).unbind()
        pairs = ((own, same), (own, other_target), (other_source, same))
        true, *false = (self.critic(torch.cat(pair, dim=1)) for pair in pairs)
        return F.relu(_MARGIN - true + torch.stack(false)).mean(1).sum()

    def loss(self, batch: dict[Domain, Triples]) -> Tensor:
        encoded = {domain: self.users[domain]() for domain in DOMAINS}
        users = {domain: vectors for domain, (vectors, _) in encoded.items()}
        drawn = torch.randint(len(self.shared), (3, _CONTRASTED_USERS), device=self.shared.device)
        total = self.contrast(users["source"], users["target"], self.shared[drawn])
        for domain in DOMAINS:
            items, of_items = self.items[domain]()
            user, chosen = batch[domain]
            fit = bce_sum((self._known_by(domain, users, user)[:, None] * take(items, chosen)).sum(2))
            total = total + fit + self.kl_weight * (self.beta * encoded[domain][1].divergence() + of_items.divergence())
        return total

    def scorer(self, domain: Domain, history: History) -> Scorer:
        users = {each: self.users[each]()[0] for each in DOMAINS}
        return dot_scorer(lambda user: self._known_by(domain, users, user), self.items[domain]()[0])
