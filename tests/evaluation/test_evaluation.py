import numpy as np
import pytest
import pytrec_eval
import torch
from helpers import CPU, history, interactions, planted_dataset, ranking_of, results_on_test
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError
from cdrec.evaluation import ranking
from cdrec.evaluation.cases import Cases
from cdrec.evaluation.metrics import exposure, per_user
from cdrec.evaluation.negatives import Negatives
from cdrec.models.base import Model

TREC_NAMES = {
    "recall@{}": "recall_{}",
    "ndcg@{}": "ndcg_cut_{}",
    "hr@{}": "success_{}",
    "precision@{}": "P_{}",
    "mrr": "recip_rank",
}


class Fixed(Model):
    def __init__(self, scores):
        super().__init__()
        self.scores = torch.as_tensor(scores, dtype=torch.float32)

    def scorer(self, domain, history):
        return lambda users: self.scores[users]


def random_case(rng, users=12, items=40):
    kind = rng.choice(3, (users, items), p=[0.7, 0.2, 0.1])
    kind[0, :2] = 1, 2
    return kind, Cases("target", interactions(kind == 2), history(kind == 1, kind == 1))


@given(seed=st.integers(0, 10**6), k=st.integers(1, 50))
def test_metrics_agree_with_trec_eval(seed, k):
    rng = np.random.default_rng(seed)
    kind, cases = random_case(rng)
    scores = rng.permutation(kind.size).reshape(kind.shape)
    names = {ours.format(k): theirs.format(k) for ours, theirs in TREC_NAMES.items()}
    table = per_user(cases.held_out.user, ranking_of(Fixed(scores), cases, CPU).full, names)
    relevant = {str(user): {str(item): 1 for item in np.flatnonzero(kind[user] == 2)} for user in table.index}
    lists = {
        str(user): {str(item): float(scores[user, item]) for item in np.flatnonzero(kind[user] != 1)}
        for user in table.index
    }
    expected = pytrec_eval.RelevanceEvaluator(relevant, set(names.values())).evaluate(lists)
    for ours, theirs in names.items():
        assert table[ours].tolist() == pytest.approx([expected[str(user)][theirs] for user in table.index])


@given(seed=st.integers(0, 10**6), block=st.sampled_from([1, 120, 10**6]), levels=st.sampled_from([1, 3, 1000]))
def test_ranks_and_top_lists_follow_a_stable_sort(seed, block, levels):
    rng = np.random.default_rng(seed)
    kind, cases = random_case(rng)
    scores = rng.integers(levels, size=kind.shape) * rng.choice([-1.0, 1.0], kind.shape)  # with both zeros
    negatives = Negatives(interactions(kind > 0), 9, seed)
    held_out = cases.held_out
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ranking._BLOCK, "cpu", block)
        result = ranking_of(Fixed(scores), cases, CPU, [negatives], depth=35)
    orders = [
        [item for item in np.argsort(-row, kind="stable") if seen[item] != 1]
        for row, seen in zip(scores, kind, strict=True)
    ]
    for case, (user, item, drawn) in enumerate(
        zip(held_out.user, held_out.item, negatives.draw(held_out.user, held_out.item), strict=True)
    ):
        assert result.full[case] == orders[user].index(item) + 1
        assert result.sampled[9][case] == [other for other in orders[user] if other in {item, *drawn}].index(item) + 1
    assert result.top.tolist() == [(orders[user] + [-1] * 35)[:35] for user in np.unique(held_out.user)]


def test_sampled_cases_are_averaged_within_a_user():
    table = per_user(np.array(["a", "a", "b"]), np.array([1, 3, 2]), ["hr@2", "ndcg@3", "mrr"], sampled=True)
    assert table.loc["a"].tolist() == pytest.approx([1 / 2, 3 / 4, 2 / 3])
    assert table.loc["b"].tolist() == pytest.approx([1, 1 / np.log2(3), 1 / 2])


@pytest.mark.parametrize("items", [45, 400])
def test_negatives_are_distinct_uniform_and_never_the_users(items):
    owned = np.zeros((2000, items), bool)
    owned[:, :10] = True
    drawn = Negatives(interactions(owned), 30, seed=0).draw(np.arange(2000), np.zeros(2000, int))
    assert drawn.shape == (2000, 30) and drawn.min() == 10
    assert (np.diff(np.sort(drawn)) > 0).all()
    assert stats.chisquare(np.bincount(drawn.ravel())[10:]).pvalue > 0.01


def test_a_small_catalogue_gives_all_it_has():
    drawn = Negatives(interactions([[1, 0, 1, 0]]), 99, seed=0).draw(np.array([0]), np.array([2]))
    assert set(drawn[0]) - {2} == {1, 3}


def test_a_constant_scorer_is_at_chance():
    dataset = planted_dataset(World(users=6000, items=3000, noise=0.8))
    items = len(dataset.items["target"])
    results = results_on_test(Fixed(np.zeros((6000, items))), dataset, CPU, [99])
    assert results.summary("target", cutoffs=[100])["recall@100"] == pytest.approx(100 / items, abs=0.015)
    assert results.summary("target", negatives=99)["hr@10"] == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_scores_must_be_finite(value):
    kind, cases = random_case(np.random.default_rng(0))
    scores = np.zeros(kind.shape)
    scores[0, 17] = value
    with pytest.raises(CdrecError, match="NaN or infinite"):
        ranking_of(Fixed(scores), cases, CPU)


def test_validation_items_are_left_out_at_test_and_no_case_is_dropped(small):
    valid, test = (small.interactions("target", split) for split in (Split.VALID, Split.TEST))
    results = results_on_test(Fixed(2 * valid.matrix.toarray() + test.matrix.toarray()), small, CPU)
    assert len(results.ranks) == len(test)
    assert results.summary("target")["mrr"] == 1


def test_cold_users_have_fewer_than_five_training_interactions(run_of, small):
    training = small.events["target"].query("split == 'train'")["user"].value_counts()
    regular = set(small.user_ids[training.index[training >= 5]])
    results = run_of("popularity").test
    assert set(results.cases("target", "regular")["user"]) == set(results.cases("target")["user"]) & regular
    assert set(results.cases("target", "cold")["user"]) == set(results.cases("target")["user"]) - regular


def test_coverage_and_popularity_by_hand():
    curve = exposure(np.array([[0, 1], [0, 2], [1, -1]]), interactions([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]))
    assert curve["coverage"].tolist() == [2 / 4, 3 / 4]
    assert curve["popularity"].tolist() == pytest.approx([2.5 / 3, 3 / 5])
