"""A user-item graph with prompt nodes attached to its users."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from cdrec.data.arrays import binary_matrix
from cdrec.graph.adjacency import Adjacency
from cdrec.graph.heterograph import Heterograph
from cdrec.graph.interactions import CHOSE, InteractionGraph

HARD = ("hard_prompt", "hints", "user")
SOFT = ("soft_prompt", "steers", "user")


@dataclass(frozen=True, eq=False)
class PromptGraph(InteractionGraph):
    """A user-item graph in which hard and soft prompt nodes send messages to users.

    Edge dropout removes interactions only; prompts stay attached.
    """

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
    def hints(self) -> sparse.csr_array:
        """The hard-prompt edges as a matrix of users x hard-prompt nodes."""
        nodes = np.searchsorted(self.hard_items, self.prompt_item)
        return binary_matrix(self.prompt_user, nodes, (self.n_users, len(self.hard_items)))

    @cached_property
    def per_neighbour(self) -> Tensor:
        """Each user's `1 / (prompts + items)`."""
        degree = torch.from_numpy(self.interactions.user_degree[:, None]).to(self.device)
        return 1 / (self.prompt_count + degree).clamp(min=1)

    @cached_property
    def items_share(self) -> Tensor:
        """The items' share of a user's neighbours: `1 - lam`, where `lam = prompts / (prompts + items)`."""
        return 1 - self.prompt_count * self.per_neighbour

    @cached_property
    def gathered_share(self) -> Tensor:
        """The weight of each node's aggregate: `items_share` for a user, and 1 for an item."""
        return F.pad(self.items_share, (0, 0, 0, self.interactions.n_items), value=1)
