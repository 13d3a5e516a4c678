import pytest
import torch
from helpers import GRAPH

from cdrec.graph.lookups import take_in_passing

ROWS = torch.tensor([[0, 5], [5, 2]])
LAYERS = {
    "a sum over edges": lambda x, other: GRAPH.adjacency.sum(x) * other,
    "a smoothing": lambda x, other: GRAPH.smooth(x) * other,
    "an addition, which shares its gradient": lambda x, other: (x + other).square(),
    "an addition before a sum": lambda x, other: GRAPH.adjacency.sum(x + other).square(),
    "both": lambda x, other: GRAPH.adjacency.sum(x) + (x + other).square(),
    "nothing, whose gradient is one number": lambda x, other: x + other,
}


@pytest.mark.parametrize("layer", LAYERS)
def test_the_gradients_are_those_of_a_plain_lookup(layer):
    table, weights = (torch.randn(GRAPH.n_nodes, 3, requires_grad=True) for _ in range(2))
    gradients = []
    for lookup in (take_in_passing, lambda vectors, rows: (vectors, vectors[rows])):
        other = weights * 2  # made first, so that its gradient is still waiting when the lookup's is taken
        passed, taken = lookup(table, ROWS)
        loss = LAYERS[layer](passed, other).sum() + taken.square().sum()
        gradients.append(torch.autograd.grad(loss, (table, weights)))
    torch.testing.assert_close(*gradients)
