from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, history, interactions, protocol
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cdrec.errors import DivergenceError
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.negatives import Negatives
from cdrec.evaluation.ranking import rank_cases
from cdrec.evaluation.sparse_ranking import UsualOrder
from cdrec.models.base import SparseScorer
from cdrec.serving.best_items import best_by_scores, best_by_sparse_scores

USERS, ITEMS = 9, 70


def tied_scores(rng, density):
    """A sparse scorer, and all of its scores."""
    usual = rng.integers(-2, 3, ITEMS).astype(np.float32)
    own = rng.choice([-3, -1, 1, 2, 3, 4], (USERS, ITEMS)) * (rng.random((USERS, ITEMS)) < density)
    matrix = sparse.csr_array(own, dtype=np.float32)
    return SparseScorer(usual, matrix.__getitem__), torch.tensor(np.where(own, own, usual), dtype=torch.float32)


@given(
    seed=st.integers(0, 10**6),
    density=st.sampled_from([0, 0.1, 0.6, 1]),
    split=st.sampled_from(["random", "cold-item"]),
    depth=st.sampled_from([0, 3, 100]),
)
def test_ranks_are_those_among_all_scores(seed, density, split, depth):
    rng = np.random.default_rng(seed)
    scorer, scores = tied_scores(rng, density)
    kind = rng.choice(3, (USERS, ITEMS), p=[0.92, 0.05, 0.03])
    known = replace(history(kind == 1, kind == 1), protocol=protocol(split))
    cases = Cases("target", interactions(kind == 2), known)
    negatives = [Negatives(interactions(kind > 0), 5, 0)]
    ours, plain = (rank_cases(each, cases, CPU, negatives, depth) for each in (scorer, scores.__getitem__))
    assert torch.equal(scorer(torch.arange(USERS)), scores)
    np.testing.assert_equal(vars(ours), vars(plain))


@given(seed=st.integers(0, 10**6), density=st.sampled_from([0, 0.1, 1]), depth=st.integers(1, ITEMS))
def test_lists_are_those_from_all_scores(seed, density, depth):
    rng = np.random.default_rng(seed)
    scorer, scores = tied_scores(rng, density)
    owned = interactions(rng.random((USERS, ITEMS)) < 0.2)
    is_open = rng.random(ITEMS) < 0.7
    users = rng.permutation(USERS)
    ours = best_by_sparse_scores(UsualOrder(scorer, is_open), users, owned, depth)
    np.testing.assert_equal(ours[:2], best_by_scores(scores[users], users, owned, is_open, depth)[:2])


def test_a_score_that_is_no_number_is_refused():
    scorer = SparseScorer(np.zeros(2, np.float32), sparse.csr_array([[np.nan, 1]], dtype=np.float32).__getitem__)
    with pytest.raises(DivergenceError):
        best_by_sparse_scores(UsualOrder(scorer, None), np.array([0]), interactions([[0, 0]]), 1)
