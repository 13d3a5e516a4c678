"""What each format version stored opens, whole. Never rewrite a folder under formats/; add one for a new version."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, cli_error

import cdrec
from cdrec.data import manifest
from cdrec.runs import records

FORMATS = Path(__file__).parents[1] / "formats"
RUNS = sorted(FORMATS.glob("*/runs/*"))


@pytest.mark.parametrize(("pattern", "latest"), [("*/data/manifest.json", manifest), ("*/runs/*/config.json", records)])
def test_every_version_has_a_sample(pattern, latest):
    versions = {json.loads(file.read_text())["format_version"] for file in FORMATS.glob(pattern)}
    assert versions == set(range(1, latest.FORMAT_VERSION + 1))


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parts[-3]}-{folder.name}")
def test_a_stored_run_gives_its_metrics_and_its_ranks(folder):
    run = cdrec.load(folder, device="cpu")
    data = cdrec.Data(folder / run.config["dataset"].get("relative_path", "data"))
    assert run.evaluate().loc[("target", "all"), "mrr"] == pytest.approx(run.metrics["test"]["mrr"])
    cases = run.ranks.query("domain == 'target'")
    again = cases[["user", "item"]].merge(run.recommend(k=1000, as_evaluated=True))
    # Another processor may round two close scores the other way.
    assert (again["rank"].to_numpy() == cases["rank"].to_numpy()).mean() > 0.9
    assert again["title"].str.len().all() and data.audit()["fingerprint"] == run.config["dataset"]["fingerprint"]
    assert set(cdrec.compare([run], run)["verdict"]) == {"equivalent"}


@pytest.mark.parametrize("file", sorted(FORMATS.glob("*/lists/*")), ids=lambda file: f"{file.parts[-3]}-{file.stem}")
def test_a_stored_run_gives_the_lists_that_it_gave(file):
    stored_lists = pd.read_parquet(file)
    lists = cdrec.load(file.parents[1] / "runs" / file.stem, device="cpu").recommend(as_evaluated=True)
    assert lists[["user", "rank"]].equals(stored_lists[["user", "rank"]])
    assert lists["score"].to_numpy() == pytest.approx(stored_lists["score"].to_numpy(), rel=1e-3, abs=1e-5)
    assert (lists["item"] == stored_lists["item"]).mean() > 0.98


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("1/*data")), ids=lambda folder: folder.name)
def test_a_dataset_of_format_1_keeps_its_fingerprint_in_new_runs(folder, tmp_path):
    run = cdrec.train("popularity", folder, out=tmp_path / "run")
    stored = json.loads((folder / "manifest.json").read_text())
    copy = cdrec.Data(run.path / "data")
    assert copy.audit()["fingerprint"] == stored["fingerprint"] and copy.audit()["sources"] == ["source"]
    assert copy.events().equals(cdrec.Data(folder).events()) and copy.items().equals(cdrec.Data(folder).items())


def test_a_study_of_format_1_is_found_finished(tmp_path):
    study = shutil.copytree(FORMATS / "1" / "study", tmp_path / "study")
    before = json.loads((study / "out/report/report.json").read_text())
    cli("study", study / "study.toml", "--out", study / "out")
    after = json.loads((study / "out/report/report.json").read_text())
    assert [model["folder"] for model in after["models"]] == [model["folder"] for model in before["models"]]
    assert [row["mean"] for row in after["scores"]] == pytest.approx([row["mean"] for row in before["scores"]])
    assert len(list((study / "out/data").iterdir())) == 1 and not (study / "out/logs").exists()


def test_a_run_of_format_1_needs_its_dataset(tmp_path):
    run = shutil.copytree(FORMATS / "1/runs/temporal-walk", tmp_path / "run")
    assert "--data" in cli_error("evaluate", run, "--negatives", 5)
    assert "mrr" in cli("evaluate", run, "--negatives", 5, "--data", FORMATS / "1/temporal-data")
