"""The quick ways to a list, against a full sort."""

import numpy as np
import torch
from helpers import interactions
from hypothesis import given
from hypothesis import strategies as st

from cdrec.serving.best_items import Best, LongestFirst, best_by_scores


@given(
    seed=st.integers(0, 1000),
    n_items=st.sampled_from([3, 1100, 9001]),
    depth=st.sampled_from([1, 10, 2000]),
    with_biases=st.booleans(),
    open_share=st.sampled_from([None, 0.5, 0.001]),
)
def test_lists_are_those_of_a_full_sort(seed, n_items, depth, with_biases, open_share):
    """Whole numbers make every product exact, and many of them equal."""
    rng = np.random.default_rng(seed)
    items = rng.integers(-3, 4, (n_items, 4)) * rng.zipf(2, (n_items, 1)).clip(max=200)
    users = rng.integers(-5, 6, (5, 4)) * np.array([[0], [1], [1], [1], [1]])
    biases = rng.integers(-30, 30, n_items) * with_biases
    scores = users @ items.T + biases
    has = rng.random(scores.shape) < 0.3
    is_open = None if open_share is None else rng.random(n_items) < open_share
    expected = np.full((5, min(depth, n_items)), -1)
    for row, own in enumerate(scores):
        order = [item for item in np.argsort(-own, kind="stable") if not has[row, item]]
        order = [item for item in order if is_open is None or is_open[item]][:depth]
        expected[row, : len(order)] = order

    def floats(array):
        return torch.from_numpy(array).float()

    rest = np.arange(5), interactions(has), is_open, depth
    index = LongestFirst(floats(items), floats(biases) if with_biases else None)
    one_by_one = [index.best(floats(users[[user]]), np.array([user]), *rest[1:]) for user in range(5)]
    joined = Best(*map(np.concatenate, zip(*one_by_one, strict=True)))
    for best in (index.best(floats(users), *rest), joined, best_by_scores(floats(scores), *rest)):
        assert np.array_equal(best.items, expected)
        assert np.array_equal(best.scores[expected >= 0], np.take_along_axis(scores, expected, 1)[expected >= 0])
