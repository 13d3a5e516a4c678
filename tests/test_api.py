import json
import subprocess
import sys

import pandas as pd
import pytest
import torch
from helpers import cli, cli_json

import cdrec
from cdrec.data.synthetic import World

SOURCE, TARGET = World(users=60, items=40, tastes=2).events()
UNTOUCHED = """
import logging, os, signal, sys, warnings
def state():
    return dict(os.environ), list(sys.path), list(warnings.filters), list(logging.root.handlers), signal.getsignal(2)
before, modules = state(), set(sys.modules)
import cdrec
assert state() == before
assert {name for name in set(sys.modules) - modules if name.partition(".")[0] not in sys.stdlib_module_names} == {
    "cdrec", "cdrec.errors"
}
cdrec.load(sys.argv[1]).evaluate()
assert "torch" not in sys.modules
"""


def test_importing_loads_and_changes_nothing(run_of):
    done = subprocess.run([sys.executable, "-c", UNTOUCHED, run_of("cmf").path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_whole_job_agrees_with_the_commands(tmp_path):
    data = cdrec.prepare(
        SOURCE.rename(columns={"user": "who"}),
        TARGET,
        columns={"user": "who,user"},
        out=tmp_path / "data",
        split="leave-one-out",
    )
    events = data.events()
    assert set(zip(events["user"], events["item"], strict=True)) == set(
        zip(TARGET["user"], TARGET["item"], strict=True)
    )
    assert data.sizes.loc["target", "test"] == (events["split"] == "test").sum()
    assert data.audit()["shared_users"] == cli_json("audit", data.path)["shared_users"]
    state = torch.get_rng_state()
    run = cdrec.train("ncf", data, out=tmp_path / "ncf", epochs=2, hidden=[8, 4], seed=3)
    assert run.evaluate(5, negatives=7).loc[("target", "all"), "hr@5"] > 0 and torch.get_rng_state().equal(state)
    cli("train", "ncf", "--data", data.path, "--out", tmp_path / "cli", "--epochs", 2, "--hidden", "8,4", "--seed", 3)
    assert run.ranks.equals(cdrec.load(tmp_path / "cli").ranks) and run.epochs["epoch"].tolist() == [1, 2]
    assert run.evaluate().loc[("target", "all"), "mrr"] == run.metrics["test"]["mrr"]
    assert run.evaluate(per_user=True)["mrr"].mean() == pytest.approx(run.metrics["test"]["mrr"])
    other = cdrec.train("popularity", data, out=tmp_path / "popularity")
    table = cdrec.compare([run], other, metrics="mrr", margin=0.05, out=tmp_path / "report")
    assert table["difference"][0] == pytest.approx(run.metrics["test"]["mrr"] - other.metrics["test"]["mrr"])
    written = pd.DataFrame(json.loads((tmp_path / "report" / "report.json").read_text())["comparisons"])
    assert written["verdict"].equals(table["verdict"])


def test_a_cell_can_be_run_again_but_overwrites_nothing(tmp_path):
    def cell(seed=0, epochs=1):
        return cdrec.train(
            "bprmf",
            cdrec.prepare(SOURCE, TARGET, out=tmp_path / "data", seed=seed),
            out=tmp_path / "run",
            epochs=epochs,
        )

    assert cell().metrics == cell().metrics
    for change in ({"seed": 1}, {"epochs": 2}):
        with pytest.raises(cdrec.CdrecError, match="already exists"):
            cell(**change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run, out: cdrec.prepare(SOURCE, TARGET, out=out, min_users=2), "Did you mean 'min_user'"),
        (lambda run, out: cdrec.train("sgl", run.config["dataset"]["path"], out=out, epoch=2), "Did you mean 'epochs'"),
        (lambda run, out: run.recommend(k=0), "k must be"),
        (lambda run, out: run.recommend([]), "No user"),
        (lambda run, out: run.recommend(7, on_unknown="error"), "no user '7'"),
        (lambda run, out: run.recommend(allowed=["nothing"]), "None of the allowed"),
        (lambda run, out: run.recommend(domain="films"), "source or target"),
    ],
)
def test_mistakes_are_named(call, message, run_of, tmp_path):
    with pytest.raises(cdrec.CdrecError, match=message):
        call(cdrec.load(run_of("popularity").path), tmp_path / "out")


def test_tune_gives_the_best_trials_settings(small_folder, tmp_path):
    found = cdrec.tune(
        "itemknn", small_folder, out=tmp_path / "search", trials=3, shrinkage=5, search={"neighbours": [1, 3, 50]}
    )
    best = found.trials.loc[found.trials["score"].idxmax()]
    assert found.best == {"shrinkage": 5, "neighbours": best["neighbours"]} and len(found.trials) == 3
    run = cdrec.train("itemknn", small_folder, out=tmp_path / "run", **found.best)
    assert run.metrics["valid"]["ndcg@10"] == pytest.approx(best["score"])
