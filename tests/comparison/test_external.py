"""`compare` with score tables and TREC runs."""

import gzip

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from helpers import cli, cli_error, named_rows
from reports import compare, row_of
from scipy import stats

from cdrec.data.readers.results import read_user_scores
from cdrec.data.split import Split

METRICS = ["recall@10", "ndcg@10"]
CLEAN = "user,recall@10,ndcg@10\n007,0.5,0.125\nb,1,0.25\nc,0,0\n"


def trec(lists):
    return "".join(f"{user} Q0 {item} 0 {score} tag\n" for user, row in lists.items() for item, score in row.items())


def mean_of(report, model, metric="recall@10"):
    return row_of({"comparisons": report["scores"]}, model=model, metric=metric)["mean"]


@pytest.fixture
def refusal(tmp_path):
    def of(reference, text, *options):
        (tmp_path / "theirs.txt").write_text(text)
        return cli_error(
            "compare", tmp_path / "theirs.txt", "--reference", reference, "--out", tmp_path / "report", *options
        )

    return of


def test_a_runs_own_table_of_scores_is_no_different_from_it(run_of, tmp_path):
    run = run_of("cmf")
    table = tmp_path / "theirs.parquet"
    cli("evaluate", run.path, "--per-user", table, "--negatives", 99)
    report, terminal = compare(tmp_path / "report", run, table, options=("--negatives", 99))
    assert {(row["domain"], row["group"], row["difference"]) for row in report["comparisons"]} == {
        (domain, group, 0) for domain in ("source", "target") for group in ("all", "cold", "regular")
    }
    assert "theirs [OT]" in terminal and "is not checked" in terminal
    assert "--negatives" in cli_error("compare", table, "--reference", run.path, "--out", tmp_path / "full")


def test_a_trec_run_is_ranked_by_the_evaluators_rules(small, run_of, tmp_path):
    """Popularity's lists hold the users' own items and many ties."""
    counts = dict(
        zip(small.item_ids("target")[::-1], small.interactions("target", Split.TRAIN).item_degree[::-1], strict=True)
    )
    (tmp_path / "theirs.run.gz").write_bytes(gzip.compress(trec(dict.fromkeys(small.user_ids, counts)).encode()))
    options = "--metric", "mrr", "--metric", "ndcg@10"
    report, _ = compare(tmp_path / "report", run_of("popularity"), tmp_path / "theirs.run.gz", options=options)
    assert len(report["comparisons"]) == 6 and {row["difference"] for row in report["comparisons"]} == {0}


def test_trec_runs_score_as_in_trec_eval_and_a_name_makes_seeds(small, tmp_path):
    rng = np.random.default_rng(0)
    items = small.item_ids("target")
    test = named_rows(small, "target").query("split == 'test'")
    judged = {user: dict.fromkeys(rows["item"], 1) for user, rows in test.groupby("user")}
    lines = [f"{user}\t0\t{item}\t{int(item in judged[user])}\r\n" for user in judged for item in items]
    (tmp_path / "qrels").write_text("".join(lines))
    oracle = pytrec_eval.RelevanceEvaluator(judged, {"recall.10", "ndcg_cut.10"})
    expected = []
    for name in "abc":
        lists = {user: dict(zip(rng.permutation(items)[:30], rng.random(30).tolist(), strict=True)) for user in judged}
        (tmp_path / name).write_text(trec(lists))
        expected.append(pd.DataFrame(oracle.evaluate(lists)).mean(axis=1))
    named = [f"pair={tmp_path / name}" for name in "ab"]
    report, _ = compare(tmp_path / "report", *named, tmp_path / "c", options=("--qrels", tmp_path / "qrels"))
    assert [(model["model"], len(model["seeds"])) for model in report["models"]] == [("pair", 2), ("c", 1)]
    assert mean_of(report, "pair") == pytest.approx((expected[0] + expected[1])["recall_10"] / 2)
    assert mean_of(report, "c", "ndcg@10") == pytest.approx(expected[2]["ndcg_cut_10"])


def test_one_table_can_hold_several_models(tmp_path):
    values = np.random.default_rng(0).random((2, 40))
    table = pd.DataFrame({"Model": np.repeat(["A", "B"], 40), "QID": [*range(40)] * 2, "Hit@5": values.ravel()})
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "all.csv")
    options = "--out", tmp_path / "report", "--metric", "hr@5"
    assert "holds several models" in cli_error(
        "compare", tmp_path / "all.csv", "--reference", tmp_path / "all.csv", *options
    )
    terminal = cli("compare", tmp_path / "all.csv", "--reference", "B", *options)
    assert f"{(values[0] - values[1]).mean():+.4f}" in terminal and f"{stats.ttest_rel(*values).pvalue:.3f}" in terminal


@pytest.mark.parametrize(
    "text",
    [
        "My results\n\nUser ID;NDCG@10;Recall@10\n007;0,125;0,5\n\nb;0,25;1\nc;0;0\n",
        "recall_10    \t007\t0.5000\nndcg_cut_10  \t007\t0.1250\nrecall_10\tb\t1\nndcg_cut_10\tb\t0.25\n"
        "recall_10\tc\t0\nndcg_cut_10\tc\t0\nrunid\tall\tmine\nrecall_10\tall\t0.5\nndcg_cut_10\tall\t0.1\n",
        CLEAN + "Mean,0.5,0.125\n",
        "\ufeffqid\trecall_10\tndcg_cut_10\r\n007\t0.5\t1.25e-1\r\nb\t1.0\t.25\r\nc\t0\t0\r\n",
        "user,metric,value\n007,R@10,0.5\n007,nDCG@10,0.125\nb,R@10,1\nb,nDCG@10,0.25\nb,AP,7\nc,R@10,0\nc,nDCG@10,0\n",
        '{"user": "007", "recall@10": 0.5, "ndcg@10": 0.125}\n{"user": "b", "recall@10": 1, "ndcg@10": 0.25}\n'
        '{"user": "c", "recall@10": 0, "ndcg@10": 0}\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "other").write_text(text, encoding="utf-8", newline="")
    clean, other = (read_user_scores(tmp_path / name, METRICS)[["user", *METRICS]] for name in ("clean", "other"))
    assert other.to_numpy().tolist() == clean.to_numpy().tolist() == [["007", 0.5, 0.125], ["b", 1, 0.25], ["c", 0, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN, "are in one only"),
        (CLEAN.replace("0.5", "50"), "not percentages"),
        (CLEAN.replace("0.5", ""), "no numbers"),
        (CLEAN + "b,0,0\n", "'b' twice"),
        (CLEAN.replace("ndcg@10", "ndcg@20"), "no ndcg@10 column"),
        ("user,recall@10,ndcg@10\n", "no rows"),
        ("nobody Q0 x 1 0.5 tag\n", "has no list for"),
        ("a Q0 x 1 0.5 tag\na Q0 y 2 0.4\n", "line 2"),
        ("a Q0 x 1 0.5 tag\na Q0 x 2 0.4 tag\n", "twice"),
        ("a Q0 x 1.0 1 tag\na Q0 y 2.0 2 tag\n", "do not fall"),
        ("user,protocol,recall@10,ndcg@10\na,sampled,0,0\n", "is of 'sampled'"),
        ("a Q0 x 1 nan tag\n", "no numbers"),
    ],
)
def test_a_file_that_cannot_be_paired_is_refused(run_of, refusal, text, cause):
    assert cause in refusal(run_of("cmf").path, text)


def test_a_trec_run_needs_original_ids_test_cases_and_full_ranking(small, run_of, refusal, tmp_path):
    text = trec({user: {"12": 1.0} for user in small.user_ids})
    assert "the dataset's target lacks" in refusal(run_of("cmf").path, text)
    assert "full ranking only" in refusal(run_of("cmf").path, text, "--negatives", 99)
    assert "needs test cases" in refusal(tmp_path / "theirs.txt", text)


def test_lists_of_sampled_candidates_do_not_pass_as_full_ranking(small, run_of, refusal):
    rng = np.random.default_rng(0)
    items = small.item_ids("target")
    test = named_rows(small, "target").query("split == 'test'")
    lists = {
        user: {item: rng.random() for item in [*rows["item"], *rng.choice(items, 19)]}
        for user, rows in test.groupby("user")
    }
    assert "sampled candidates" in refusal(run_of("cmf").path, trec(lists))


def test_identical_tables_are_equivalent(tmp_path):
    scores = pd.DataFrame({"user": range(200), "recall@10": np.arange(200) % 3 == 0}).astype(int)
    scores["ndcg@10"] = scores["recall@10"] / np.log2(scores["user"] % 9 + 2)
    scores.to_csv(tmp_path / "a.csv")
    scores[::-1].to_csv(tmp_path / "b.csv")
    report, _ = compare(tmp_path / "report", tmp_path / "a.csv", tmp_path / "b.csv")
    assert [row["verdict"] for row in report["comparisons"]] == ["equivalent"] * 2
