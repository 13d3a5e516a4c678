"""iALS (Hu, Koren and Volinsky, ICDM 2008), with the regulariser of Rendle et al. (RecSys 2022)."""

import torch
from torch import Tensor, nn

from cdrec.data.history import Domain, History
from cdrec.data.products import nodes_of, owned_products, products_in
from cdrec.models.base import Model, Scorer
from cdrec.models.classic.least_squares import LeastSquares, Objective, OneRow
from cdrec.models.layers import dot_scorer

_FIRST_LENGTH = 0.1


class IALS(Model):
    """Matrix factorisation by alternating least squares.

        score(u, i) = p_u . q_i
        loss = sum_observed (score - 1)^2 + unobserved sum_all score^2 + sum_nodes penalty_n |v_n|^2
        penalty_n = penalty (degree_n + unobserved * nodes of the other kind)^frequency_power

    The items of `domains` are numbered as in `History.pooled`, and a product that several have is one item.
    """

    scores_strangers = True

    def __init__(
        self, history: History, domains: tuple[Domain, ...], objective: Objective, *, dim: int, device: torch.device
    ) -> None:
        super().__init__()
        self.domains = domains
        self.objective = objective
        owned = owned_products(history, domains)
        self.of_users = LeastSquares(owned, objective, dim, device)
        self.of_items = LeastSquares(owned.T.tocsr(), objective, dim, device)
        self.users = nn.Parameter(torch.randn(owned.shape[0], dim).to(device) * _FIRST_LENGTH / dim**0.5)
        self.items = nn.Parameter(torch.zeros(owned.shape[1], dim, device=device))

    @torch.no_grad()
    def solve_epoch(self) -> float:
        self.items.copy_(self.of_items.solve(self.users)[0])
        users, loss = self.of_users.solve(self.items)
        self.users.copy_(users)
        return (loss + (self.of_items.penalties @ self.items.square().sum(1)).item()) / self.of_users.n_interactions

    @torch.no_grad()
    def fold_in(self) -> None:
        """Solve for the users, and for the items whose vectors are zero. The other items stay as they are."""
        is_new = ~self.items.any(1, keepdim=True)
        self.items.add_(self.of_items.solve(self.of_users.solve(self.items)[0])[0] * is_new)
        self.users.copy_(self.of_users.solve(self.items)[0])

    def scorer(self, domain: Domain, history: History) -> Scorer:
        items = self.kept(domain, lambda: self.items[nodes_of(history, self.domains, domain)])
        if history.of_new_users and history.n_users == 1:
            solver = self.kept("one user", lambda: OneRow(self.items, self.objective))
            return dot_scorer(solver.solve(products_in(history, self.domains)).to(items.device), items)
        users: Tensor = self.users
        owned = owned_products(history, self.domains)
        if history.of_new_users or owned.nnz != self.of_users.n_interactions:  # fold the users in
            users = LeastSquares(owned, self.objective, users.shape[1], users.device).solve(self.items)[0]
        return dot_scorer(users, items)
