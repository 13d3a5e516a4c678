"""Segments, and the effect of a source, in evaluations and comparisons."""

import json

import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json
from statsmodels.stats.multitest import multipletests

import cdrec
from cdrec.data.readers.segments import read_segments
from cdrec.data.synthetic import World


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    source, target = World(users=400, items=100, tastes=4).events()
    users = pd.Series(target["user"].unique())
    table = pd.DataFrame({"user": users, "segment": (users.index % 3).map({0: "VIP", 1: "cold", 2: "<b>new"})})
    table.to_csv(folder / "segments.csv", index=False)
    data = cdrec.prepare(source, target, split="random", segments=folder / "segments.csv", out=folder / "data")
    for name, (model, options) in {
        "with": ("itemknn", {"use_source": True}),
        "without": ("itemknn", {}),
        "popular": ("popularity", {}),
    }.items():
        cdrec.train(model, data, out=folder / name, **options)
    return folder


def test_a_segments_metric_is_the_mean_of_its_users(folder):
    run = cdrec.load(folder / "with")
    vip = pd.read_csv(folder / "segments.csv").query("segment == 'VIP'")["user"]
    ranks = run.ranks[run.ranks["user"].isin(vip)]
    expected = (ranks["rank"] <= 10).groupby(ranks["user"]).mean().mean()
    assert cli_json("evaluate", run.path, "--group", "VIP")["recall@10"] == pytest.approx(expected)
    other = run.evaluate(segments=pd.DataFrame({"user": vip, "segment": "gold"}))
    assert other.loc[("target", "gold"), "recall@10"] == pytest.approx(expected)
    assert "cold (segment)" in cli("evaluate", run.path)
    assert "Did you mean 'VIP'" in cli_error("evaluate", run.path, "--json", "--group", "vipp")


def test_compare_corrects_over_all_segments_and_states_the_sources_effect(folder, tmp_path):
    said = cli(
        "compare", folder / "with", folder / "without", "--reference", folder / "popular", "--out", tmp_path / "r"
    )
    report = json.loads((tmp_path / "r/report.json").read_text())
    rows = pd.DataFrame(report["comparisons"]).query(
        "metric == 'ndcg@10' and group in ['VIP', 'cold (segment)', '<b>new']"
    )
    assert len(rows) == 6
    assert rows["p_difference_holm"].tolist() == pytest.approx(
        multipletests(rows["p_difference"], method="holm")[1], abs=0
    )
    (effect,) = (row for row in report["source_effects"] if (row["group"], row["metric"]) == ("all", "ndcg@10"))
    scores = [cdrec.load(folder / name).metrics["test"]["ndcg@10"] for name in ("with", "without")]
    assert (effect["effect"], effect["difference"]) == ("helps", pytest.approx(scores[0] - scores[1]))
    assert "The effect of the sources" in said and "<b>new" not in (tmp_path / "r/report.html").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "user,segment\n1,VIP\n2,new\n3,VIP\n",
        "Customer ID;Loyalty level\n1.0;VIP\n\n2.0;new\n3.0;vip\n9.0;new\n4.0;\n",
        "Our segments\nsegment\tnote\tuser\nVIP\tx\t1\nnew\tx\t2\nVIP\tx\t3\nVIP\tx\t3\n",
        "1,VIP\n2,new\n3,VIP\n",
    ],
)
def test_segments_as_people_save_them(text, tmp_path):
    (tmp_path / "segments.csv").write_text(text)
    table = read_segments(tmp_path / "segments.csv", pd.Index(list("1234")))
    assert table.to_numpy().tolist() == [["1", "VIP"], ["3", "VIP"], ["2", "new"]]
