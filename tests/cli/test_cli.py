import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json

import cdrec
from cdrec.cli.main import main
from cdrec.data.synthetic import World, write_reviews
from cdrec.runs.recipe import shipped_recipes
from cdrec.runs.stored import Run

ROOT = Path(__file__).parents[2]


def python(*arguments):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize(
    "command", [*([name] for name in main.commands), *(["train", name] for name in shipped_recipes())]
)
def test_every_option_has_help(command):
    assert "Usage:" in cli(*command, "--help")
    found = main.commands[command[0]]
    found = found.get_command(None, command[1]) if command[1:] else found
    assert all(option.help for option in found.params if option.param_type_name == "option")


def test_light_commands_never_import_torch(run_of, small_folder, tmp_path):
    (tmp_path / "events.csv").write_text("user,item\na,b\n")
    run = run_of("cmf").path
    for command in (
        ["--help"],
        ["train", "--help"],
        ["inspect", tmp_path / "events.csv"],
        ["audit", small_folder],
        ["evaluate", run, "--negatives", 99],
        ["compare", run_of("popularity").path, "--reference", run, "--out", tmp_path / "report"],
    ):
        imported = {
            line.split("|")[-1].strip()
            for line in python("-X", "importtime", "-m", "cdrec", *command).stderr.splitlines()
        }
        assert "click" in imported and "torch" not in imported


def test_the_scripts_do_the_whole_job_like_the_commands(tmp_path):
    for name, events in zip("ab", World(users=60, items=40, tastes=4).events(), strict=True):
        write_reviews(events, tmp_path / f"{name}.json.gz")
    data = tmp_path / "data"
    script = tmp_path / "script"
    command = tmp_path / "command"
    account = python(
        ROOT / "tools/preprocess_amazon.py",
        "--source",
        tmp_path / "a.json.gz",
        "--target",
        tmp_path / "b.json.gz",
        "--out",
        data,
    )
    assert "removed: rows of cross-listed items" in account.stdout
    options = ["--data", data, "--epochs", 2, "--no-pretrain", "--device", "cpu", "--out"]
    python(ROOT / "recipes/sgl.py", *options, script)
    cli("train", "sgl", *options, command)
    assert Run.load(script).test.ranks.equals(Run.load(command).test.ranks)
    assert (
        "equivalent"
        in python(
            ROOT / "tools/significance_report.py", script, "--reference", command, "--out", tmp_path / "report"
        ).stdout
    )


def test_a_runs_files(run_of, small):
    run = run_of("bitgcf")
    metrics = json.loads((run.path / "metrics.json").read_text())
    ranks = pd.read_parquet(run.path / "ranks.parquet")
    for key in ("valid", "test", "source_test", "test_cold", "test_regular"):
        assert {"recall@10", "ndcg@10", "hr@10", "precision@10", "mrr"} <= metrics[key].keys()
        assert all(0 <= value <= 1 for value in metrics[key].values())
    nodes = 2 * len(small.users) + len(small.items["source"]) + len(small.items["target"])
    assert metrics["parameters"] == {"tuned": nodes * 64, "total": nodes * 64}
    assert metrics["epochs"] == 3 and 0 < metrics["seconds_per_epoch"] < metrics["seconds"]
    assert set(ranks["user"]) <= set(small.user_ids) and set(ranks["domain"]) == {"source", "target"}
    assert (
        (ranks["rank_99"] >= 1) & (ranks["rank_99"] <= ranks["rank_999"]) & (ranks["rank_999"] <= ranks["rank"])
    ).all()
    assert (run.config["dataset"]["fingerprint"], run.config["kernel"]) == (small.fingerprint, "dgl")


def test_a_chosen_kernel_is_recorded_and_changes_no_loss(small_folder, tmp_path):
    cli("train", "ngcf", "--data", small_folder, "--out", tmp_path / "cli", "--epochs", 2, "--kernel", "torch")
    usual = cdrec.train("ngcf", small_folder, out=tmp_path / "usual", epochs=2)
    chosen = cdrec.train("ngcf", small_folder, out=tmp_path / "chosen", epochs=2, kernel="torch")
    runs = usual, chosen, cdrec.load(tmp_path / "cli")
    assert [run.config["kernel"] for run in runs] == ["dgl", "torch-bag", "torch-bag"]
    assert chosen.epochs["loss"].tolist() == pytest.approx(usual.epochs["loss"].tolist(), rel=1e-4)


def test_evaluate(run_of, tmp_path):
    run = run_of("cmf")
    assert cli_json("evaluate", run.path) == run.metrics["test"]
    assert cli_json("evaluate", run.path, "--domain", "source", "--group", "cold") == run.metrics["source_test_cold"]
    sampled = cli_json("evaluate", run.path, "--negatives", 20)
    assert sampled["negatives"] == 20 and sampled["hr@50"] == 1
    assert cli_json("evaluate", run.path, "-k", 500)["recall@500"] == 1
    assert "99 sampled negatives" in cli("evaluate", run.path, "--negatives", 99)
    cli("evaluate", run.path, "--per-user", tmp_path / "users.parquet")
    users = pd.read_parquet(tmp_path / "users.parquet").query("domain == 'target'")
    assert users["ndcg@10"].mean() == pytest.approx(run.metrics["test"]["ndcg@10"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "Unknown model 'nothing'"),
        (["sgl", "--drop-rate", 2], "--drop-rate must be at least 0 and at most 0.99"),
        (["sgl", "--lr", "nan"], "--lr must be"),
        (["conet", "--hidden", "8,x"], "Invalid value for '--hidden'"),
        (["cmf", "--device", "tpu"], "'tpu' is not available"),
        (["sgl", "--pretrained", "nowhere"], "missing or damaged"),
    ],
)
def test_bad_training_options(small_folder, tmp_path, arguments, message):
    assert message in cli_error("train", *arguments, "--data", small_folder, "--out", tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_results_are_never_overwritten(run_of, small_folder):
    run = run_of("cmf").path
    assert "already exists" in cli_error("train", "popularity", "--data", small_folder, "--out", run)
    assert "already exists" in cli_error("compare", run, "--reference", run, "--out", run)
    assert "already exists" in cli_error("demo", "--epochs", 2, "--out", run)
    assert Run.load(run).config["model"] == "cmf"


def test_changed_damaged_and_newer_datasets_are_refused(small_folder, tmp_path):
    data = Path(shutil.copytree(small_folder, tmp_path / "data"))
    pd.read_parquet(data / "target.parquet").iloc[1:].to_parquet(data / "target.parquet")
    assert "was changed" in cli_error("audit", data)
    (data / "users.parquet").write_bytes(b"PAR1")
    assert "users.parquet is missing or damaged" in cli_error("audit", data)
    (data / "manifest.json").write_text('{"format_version": 99}')
    assert "Upgrade cdrec" in cli_error("audit", data)
    assert "not a cdrec run" in cli_error("evaluate", data)


def test_doctor():
    facts = cli_json("doctor", "--device", "cpu")
    assert facts["kernel"].startswith("dgl: ") and facts["device"].startswith("cpu")
    assert {"torch", "dgl", "python"} <= facts.keys()


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    monkeypatch.setattr("cdrec.study.demo.World", partial(World, users=400))
    printed = cli("demo", "--epochs", 2)
    assert f"Use {json.loads((tmp_path / 'demo-2/advice/report.json').read_text())['model']}" in printed
    report = json.loads((tmp_path / "demo-2/report/report.json").read_text())
    assert {model["model"] for model in report["models"]} > {"pgprec", "lightgcn", "popularity"}
    assert "Synthetic" in report["dataset"]["name"]
