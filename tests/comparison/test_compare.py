import shutil

import pandas as pd
import pytest
from helpers import cli_error, planted_dataset, train
from reports import compare, row_of
from scipy import stats

from cdrec.data.synthetic import World


@pytest.mark.parametrize(
    ("options", "column", "protocol"), [((), "rank", "full"), (("--negatives", 99), "rank_99", "99 negatives")]
)
def test_the_report_tests_the_stored_ranks(run_of, tmp_path, options, column, protocol):
    runs = run_of("popularity"), run_of("lightgcn")
    report, terminal = compare(tmp_path / "report", *runs, options=options)
    reference, model = (
        (ranks[column] <= 10).groupby(ranks["user"]).mean()
        for ranks in (pd.read_parquet(run.path / "ranks.parquet").query("domain == 'target'") for run in runs)
    )
    row = row_of(report, model="lightgcn", dataset="Planted", protocol=protocol)
    assert row["difference"] == pytest.approx((model - reference).mean())
    assert row["p_difference_holm"] == pytest.approx(stats.ttest_rel(model, reference).pvalue)
    assert {row["group"] for row in report["comparisons"]} == {"all", "cold", "regular", "new_items"}
    for text in (
        terminal,
        *((tmp_path / "report" / f"report.{suffix}").read_text() for suffix in ("html", "md", "tex")),
    ):
        assert f"{abs(row['difference']):.4f}" in text
        assert ("99 sampled negatives" in text) == bool(options)
        assert "training noise is not covered: lightgcn." in text


def test_seeds_are_one_model_and_variants_are_named(run_of, tmp_path):
    runs = [run_of("sgl", seed, **options) for options in ({}, {"pretrain": False}) for seed in (0, 1)]
    report, terminal = compare(tmp_path / "report", *runs)
    assert [(model["model"], model["seeds"]) for model in report["models"]] == [
        ("sgl (pretrain=True)", [0, 1]),
        ("sgl (pretrain=False)", [0, 1]),
    ]
    means = [run.metrics["test"]["recall@10"] for run in runs]
    assert row_of(report)["difference"] == pytest.approx((means[2] + means[3] - means[0] - means[1]) / 2)
    assert "training noise" not in terminal


@pytest.mark.parametrize("shared", [False, True])
def test_seeds_that_reuse_encoders_are_one_model(run_of, tmp_path, shared):
    runs = [run_of("sgl", seed, pretrained=str(run_of("sgl", 0 if shared else seed).path)) for seed in (0, 1)]
    report, terminal = compare(tmp_path / "report", run_of("popularity"), *runs)
    assert [model["seeds"] for model in report["models"]] == [[0], [0, 1]]
    assert ("pre-training noise is not covered" in terminal) == shared


def test_two_seeds_alone_are_compared_with_each_other(run_of, tmp_path):
    report, _ = compare(tmp_path / "report", run_of("lightgcn"), run_of("lightgcn", 1))
    assert "lightgcn-1" in row_of(report)["model"]


def test_identical_runs_are_equivalent(run_of, tmp_path):
    shutil.copytree(run_of("cmf").path, tmp_path / "copy")
    report, _ = compare(tmp_path / "report", run_of("cmf"), tmp_path / "copy")
    assert {(row["domain"], row["verdict"]) for row in report["comparisons"]} == {
        ("target", "equivalent"),
        ("source", "equivalent"),
    }


def test_links_are_marked_and_only_models_of_both_domains_are_compared_in_the_source(run_of, tmp_path):
    report, terminal = compare(
        tmp_path / "report", run_of("popularity"), run_of("cmf"), run_of("pgprec"), options=("--margin", 0.05)
    )
    assert "pgprec [IL,PT]" in terminal and "[IL] item links" in terminal
    assert {row["model"] for row in report["comparisons"] if row["domain"] == "source"} == {"cmf"}
    assert {row["margin"] for row in report["comparisons"]} == {0.05}


def test_other_datasets_are_refused_and_leaky_ones_are_labelled(run_of, tmp_path):
    planted_dataset(World(users=60, items=40, tastes=4), keep_cross_listed=True).save(tmp_path / "data")
    other = train("popularity", tmp_path / "data", tmp_path / "run")
    assert "different datasets" in cli_error(
        "compare", other.path, "--reference", run_of("cmf").path, "--out", tmp_path / "report"
    )
    assert not (tmp_path / "report").exists()
    assert "no evidence of transfer" in compare(tmp_path / "report", other)[1]
