"""What each format version stored opens, whole. Never rewrite a folder under formats/; add one for a new version."""

import json
from pathlib import Path

import pytest

import cdrec
from cdrec.data import dataset
from cdrec.runs import stored

FORMATS = Path(__file__).with_name("formats")
RUNS = sorted(FORMATS.glob("*/runs/*"))


@pytest.mark.parametrize(("pattern", "latest"), [("*/data/manifest.json", dataset), ("*/runs/*/config.json", stored)])
def test_every_version_has_a_sample(pattern, latest):
    versions = {json.loads(file.read_text())["format_version"] for file in FORMATS.glob(pattern)}
    assert versions == set(range(1, latest.FORMAT_VERSION + 1))


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parts[-3]}-{folder.name}")
def test_a_stored_run_gives_its_metrics_and_its_ranks(folder):
    run = cdrec.load(folder, device="cpu")
    data = cdrec.Data(folder / run.config["dataset"]["relative_path"])
    assert run.evaluate().loc[("target", "all"), "mrr"] == pytest.approx(run.metrics["test"]["mrr"])
    cases = run.ranks.query("domain == 'target'")
    again = cases[["user", "item"]].merge(run.recommend(k=1000))
    # Another processor may round two close scores the other way.
    assert (again["rank"].to_numpy() == cases["rank"].to_numpy()).mean() > 0.9
    assert again["title"].str.len().all() and data.audit()["fingerprint"] == run.config["dataset"]["fingerprint"]
    assert set(cdrec.compare([run], run)["verdict"]) == {"equivalent"}
