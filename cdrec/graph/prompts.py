"""A user-item graph with prompt nodes attached to its users."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cdrec.graph.heterograph import Adjacency, Heterograph
from cdrec.graph.interactions import CHOSE, InteractionGraph

HARD = ("hard_prompt", "hints", "user")
SOFT = ("soft_prompt", "steers", "user")


@dataclass(frozen=True, eq=False)
class PromptGraph(InteractionGraph):
    """Edge dropout removes interactions only; prompts stay attached."""

    prompt_user: np.ndarray  # one entry for each hard prompt of each user
    prompt_item: np.ndarray
    n_soft: int  # soft prompts are joined to every user

    @cached_property
    def hard_items(self) -> np.ndarray:
        """The item that each hard-prompt node stands for."""
        return np.flatnonzero(np.bincount(self.prompt_item))

    @cached_property
    def heterograph(self) -> Heterograph:
        rows = self.interactions
        nodes = {
            "user": rows.n_users,
            "item": rows.n_items,
            "hard_prompt": len(self.hard_items),
            "soft_prompt": self.n_soft,
        }
        edges = {
            CHOSE: (rows.user, rows.item),
            HARD: (np.searchsorted(self.hard_items, self.prompt_item), self.prompt_user),
            SOFT: np.divmod(np.arange(self.n_soft * rows.n_users), rows.n_users),
        }
        return Heterograph(nodes, edges, self.device)

    @cached_property
    def hard(self) -> Adjacency:
        return self.heterograph.adjacency(HARD)

    @cached_property
    def soft(self) -> Adjacency:
        return self.heterograph.adjacency(SOFT)

    @cached_property
    def prompt_count(self) -> Tensor:
        counts = np.bincount(self.prompt_user, minlength=self.n_users) + self.n_soft
        return torch.from_numpy(counts[:, None]).to(self.device, torch.float32)

    @cached_property
    def users_of_hard(self) -> Adjacency:
        """To each hard-prompt node from the users who have its item."""
        return Adjacency.of(self.interactions.matrix[:, self.hard_items], self.device)

    @cached_property
    def per_neighbour(self) -> Tensor:
        """1 over a user's prompts and items together."""
        return 1 / (self.prompt_count + torch.from_numpy(self.interactions.user_degree[:, None]).to(self.device)).clamp(
            min=1
        )

    @cached_property
    def items_share(self) -> Tensor:
        """`1 - lam`."""
        return 1 - self.prompt_count * self.per_neighbour
