import numpy as np
import pytest
import torch
from helpers import CPU, history, interactions
from scipy import stats

from cdrec.errors import CdrecError
from cdrec.training.sampling import TripleSampler, TwoDomainSampler, UserPairSampler

SOURCE, TARGET = np.random.default_rng(0).random((2, 300, 30)) < [[[0.3]], [[0.1]]]
SOURCE[0], TARGET[1], TARGET[2] = False, False, True  # absent, absent, and owning everything
TEACHABLE = sorted(pair for pair in zip(*np.nonzero(TARGET), strict=True) if pair[0] != 2)


def joined(batches):
    return [torch.cat(column).numpy() for column in zip(*batches, strict=True)]


def epoch(sampler):
    return list(sampler(np.random.default_rng(1), 64, CPU))


def test_an_epoch_has_each_interaction_once_and_true_negatives():
    user, items = joined(epoch(TripleSampler(interactions(TARGET), 3)))
    assert sorted(zip(user, items[:, 0], strict=True)) == TEACHABLE
    assert not TARGET[user[:, None], items[:, 1:]].any()


def test_negatives_are_uniform():
    _, items = joined(epoch(TripleSampler(interactions([[1, 0, 0, 1, 1, 0, 0, 1]]), 1000)))
    counts = np.bincount(items[:, 1:].ravel(), minlength=8)
    assert counts[[1, 2, 5, 6]].sum() == 4000
    assert stats.chisquare(counts[[1, 2, 5, 6]]).pvalue > 0.01


def test_a_full_matrix_is_refused():
    with pytest.raises(CdrecError, match="every user has every item"):
        TripleSampler(interactions(np.ones((2, 2))))


def test_two_domains_advance_together_through_the_target():
    batches = epoch(TwoDomainSampler(history(SOURCE, TARGET)))
    (source_user, source_items), (user, items) = (
        joined(batch[domain] for batch in batches) for domain in ("source", "target")
    )
    assert sorted(zip(user, items[:, 0], strict=True)) == TEACHABLE
    assert len(source_user) == len(user)
    assert (SOURCE[source_user[:, None], source_items] == [True, False]).all()


def test_user_pairs_hold_every_row_with_independent_labels():
    user, items, labels, share = joined(epoch(UserPairSampler(history(SOURCE, TARGET))))
    for side, matrix in enumerate((SOURCE, TARGET)):
        rows = share[:, side, 0] > 0
        assert (matrix[user[rows, None], items[rows, side]] == labels[rows, side]).all()
    rows = share[:, 1, 0] > 0
    assert sorted(set(zip(user[rows], items[rows, 1][labels[rows, 1] == 1], strict=True))) == TEACHABLE
    assert np.bincount(user, share[:, 0, 0]) == pytest.approx(SOURCE.sum(1), abs=1e-4)
    assert not share[user == 0, 0].any() and not share[user == 1, 1].any()
    assert (labels[:, 0, 0] == labels[:, 1, 0]).mean() == pytest.approx(0.5, abs=0.04)
