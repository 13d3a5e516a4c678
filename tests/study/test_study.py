"""Studies from their file to their report."""

import json

import pandas as pd
import pytest
from helpers import named_rows, pairs, train
from reports import AWKWARD, row_of
from scipy import stats
from studies import in_this_process, raw_files, report_of, study, whole_study, write

import cdrec
from cdrec.folders import working_folder
from cdrec.runs.recipe import shipped_recipes
from cdrec.runs.stored import Run
from cdrec.study.plan import load_plan
from cdrec.workers import executors

PLAIN = """
    seeds = 2
    trials = 2
    negatives = []
    settings.epochs = 2
    datasets.shop = { source = "source.csv", target = "target.csv" }
    [models]
    popularity = {}
    mine = { recipe = "mine.py", dim = 8 }
"""


@pytest.fixture(scope="module", autouse=True)
def without_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executors, "local_executor", in_this_process)
        yield


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return whole_study(tmp_path_factory.getbasetemp())


@pytest.fixture
def plain(tmp_path):
    """A function that runs a study, and returns the result and the models of the runs that it made."""
    raw_files(tmp_path)

    def run(text=PLAIN, *options):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/*/*/*/ranks.parquet")}
        result = study(write(tmp_path / "study.toml", text), tmp_path / "out", *options)
        after = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/*/*/*/ranks.parquet")}
        return result, sorted(Run.load(path.parent).config["model"] for path, _ in after.items() - before.items())

    return run


def model_of(report, name, split=0):
    (row,) = [row for row in report["models"] if (row["model"], row["dataset"]) == (name, f"{AWKWARD}, split {split}")]
    return row


def test_each_model_is_tuned_alike_on_each_split_and_runs_its_best_trial(whole):
    report = report_of(whole)
    searches = [json.loads(path.read_text()) for path in whole.glob("tuning/*/*/*.json")]
    assert [len(search["trials"]) for search in searches] == [2] * 8
    assert len({dataset["fingerprint"] for dataset in report["datasets"]}) == 2
    for name in ("SGL", "SGL-SD", "PGPRec", "soft"):
        model = model_of(report, name, 1)
        first_seed = Run.load(whole / model["folder"] / "seed-0")
        assert model["seeds"] == [0, 1] and model["tuning"]["settings"].items() <= model["settings"].items()
        assert first_seed.metrics["valid"]["ndcg@10"] == pytest.approx(model["tuning"]["score"])


def test_the_spread_over_two_splits_is_worked_from_their_scores(whole):
    report = report_of(whole)
    place = {"model": "SGL", "protocol": "full", "metric": "ndcg@10"}.items()
    first, second = (row["mean"] for row in report["scores"] if place <= row.items() and row["group"] == "all")
    mean = (first + second) / 2
    spread = abs(first - second) / 2**0.5
    (row,) = [row for row in report["over_splits"] if place <= row.items()]
    assert (row["mean"], row["split_sd"]) == pytest.approx((mean, spread))
    assert f"{mean:.4f} ± {spread:.4f}" in (whole / "report" / "report.md").read_text(encoding="utf-8")


def test_split_seeds_give_different_random_splits_of_timed_files(tmp_path):
    raw_files(tmp_path)

    def datasets(text):
        return [each.open() for each in load_plan(write(tmp_path / "study.toml", text), tmp_path / "out").datasets]

    assert [each.settings.split for each in datasets(PLAIN)] == ["temporal"]
    splits = datasets(PLAIN.replace('"target.csv"', '"target.csv", split_seeds = 2'))
    assert [(each.settings.split, each.settings.seed) for each in splits] == [("random", 0), ("random", 1)]
    first, second = (named_rows(each, "target") for each in splits)
    assert pairs(first) == pairs(second)
    assert pairs(first.query("split == 'test'")) != pairs(second.query("split == 'test'"))


def test_a_tasks_log_holds_its_training_lines(whole):
    tunings = [log.read_text(encoding="utf-8") for log in whole.glob("logs/tuning-*.log")]
    runs = [log.read_text(encoding="utf-8") for log in whole.glob("logs/runs-*-sgl-*.log")]
    assert tunings and all("Trial 2 of 2" in text for text in tunings)
    assert runs and all("epoch" in text for text in runs)


def test_a_studys_runs_recommend_with_titles(plain, tmp_path):
    items = pd.read_csv(tmp_path / "target.csv")["item"].unique()
    pd.DataFrame({"item": items, "title": "About " + items}).to_csv(tmp_path / "titles.csv", index=False)
    plain(PLAIN.replace('"target.csv"', '"target.csv", titles = "titles.csv"').partition("mine")[0])
    lists = cdrec.load(next(tmp_path.glob("out/runs/*/*/seed-0"))).recommend(k=1)
    assert len(lists) and (lists["title"] == "About " + lists["item"]).all()


def test_each_question_has_its_own_pairs(whole):
    found = {(row["family"], row["model"], row["reference"]) for row in report_of(whole)["comparisons"]}
    assert found == {
        *(("main", name, "PGPRec") for name in (AWKWARD, "SGL", "SGL-SD")),
        *(("rival", name, "SGL") for name in ("PGPRec", "soft")),
        *(("transfer", name, "SGL-SD") for name in ("SGL", "PGPRec")),
        *(("sweep", f"PGPRec (hard_prompts={count}, soft_prompts=3)", "SGL") for count in (1, 5)),
        ("ablation", "soft", "PGPRec"),
    }


@pytest.mark.parametrize(("protocol", "column"), [("full", "rank"), ("99 negatives", "rank_99")])
def test_the_sources_effect_is_computed_from_the_runs_ranks(whole, protocol, column):
    report = report_of(whole)

    def recall(name):
        seeds = [pd.read_parquet(f"{run}/ranks.parquet") for run in model_of(report, name)["runs"]]
        return pd.concat([(ranks[column] <= 10).groupby(ranks["user"]).mean() for ranks in seeds], axis=1)

    ours = recall("SGL")
    theirs = recall("SGL-SD")
    row = row_of(report, family="transfer", model="SGL", protocol=protocol, dataset=f"{AWKWARD}, split 0")
    noise = [ours.mean(axis=1) - theirs.mean(axis=1), ours.mean(), theirs.mean()]
    assert row["difference"] == pytest.approx(noise[0].mean())
    assert row["standard_error"] ** 2 == pytest.approx(sum(stats.sem(part) ** 2 for part in noise))
    assert row["margin"] == pytest.approx(0.05 * (theirs.mean().mean() if protocol == "full" else 1))


def test_an_encoder_is_trained_once_and_changes_no_result(whole, tmp_path):
    report = report_of(whole)
    caches = whole.glob("encoders/pgprec-*")
    assert [len(list(cache.iterdir())) for cache in caches] == [2, 2]  # an encoder for each seed
    assert model_of(report, "PGPRec (hard_prompts=5, soft_prompts=3)")["runs"] == model_of(report, "PGPRec")["runs"]
    for name, recipe in (("soft", "pgprec"), ("SGL", "sgl")):
        shared = Run.load(whole / model_of(report, name)["folder"] / "seed-0")
        alone = train(recipe, whole / shared.config["dataset"]["path"], tmp_path / name, **shared.config["settings"])
        assert alone.test.ranks.equals(shared.test.ranks)
        assert shared.metrics["seconds"] > sum(stage["seconds"] for stage in shared.metrics["stages"].values())


def test_a_restart_redoes_only_what_changed(plain, tmp_path):
    dry, _ = plain(PLAIN, "--dry-run")
    assert "2 trials and at most 4 runs" in dry.stdout and not (tmp_path / "out").exists()
    everything = ["mine", "mine", "popularity", "popularity"]
    assert plain()[1] == everything
    assert "target-only model could have" not in str(report_of(tmp_path / "out")["caveats"])
    assert "0 trials and at most 0 runs" in plain(PLAIN, "--dry-run")[0].stdout
    assert plain(PLAIN.replace("mine =", "renamed ="))[1] == []
    assert plain(PLAIN, "--seeds", 3)[1] == ["mine", "popularity"]
    assert plain(PLAIN.replace("dim = 8", "dim = 4"))[1] == ["mine", "mine"]
    write(tmp_path / "mine.py", (tmp_path / "mine.py").read_text() + "# edited\n")
    assert plain()[1] == ["mine", "mine"]
    pd.read_csv(tmp_path / "target.csv").iloc[1:].to_csv(tmp_path / "target.csv", index=False)
    assert plain()[1] == everything


def test_damaged_results_are_set_aside_and_redone(plain, tmp_path):
    plain()
    next(tmp_path.glob("out/runs/*/mine-*/seed-1/metrics.json")).write_text("{")
    next(tmp_path.glob("out/tuning/*/*/tuning.json")).write_text("{")
    result, made = plain()
    assert (result.exit_code, made, len(list(tmp_path.glob("out/damaged/*")))) == (0, ["mine"], 2)


@pytest.mark.parametrize(("failing", "tasks"), [("True", ["tuning"]), ("trainer.seed == 1", ["seed 1"])])
def test_a_failure_is_reported_and_tried_again(plain, tmp_path, failing, tasks):
    (broken := tmp_path / "broken").touch()
    trap = f"    if {failing} and __import__('os').path.exists({str(broken)!r}):\n        1 / 0\n    domains ="
    write(tmp_path / "mine.py", (tmp_path / "mine.py").read_text().replace("    domains =", trap))
    result, _ = plain('reference = "mine"' + PLAIN)
    report = report_of(tmp_path / "out")
    assert result.exit_code == 1 and [row["task"] for row in report["failures"]] == tasks
    assert "popularity" in {row["model"] for row in report["scores"]}
    assert "ZeroDivisionError" in (tmp_path / "out/report/report.html").read_text(encoding="utf-8")
    assert "1 / 0" in (tmp_path / "out" / report["failures"][0]["log"]).read_text()
    broken.unlink()
    result, made = plain()
    assert result.exit_code == 0 and set(made) == {"mine"} and not report_of(tmp_path / "out")["failures"]


def test_two_studies_cannot_share_a_folder(plain, tmp_path):
    with working_folder(tmp_path / "out", "study"):
        assert "Another process" in plain()[0].stderr


def test_an_edit_to_a_module_that_the_recipe_imports_counts(plain, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "my_layers.py", "def layer(): ...")
    write(tmp_path / "mine.py", (tmp_path / "mine.py").read_text() + "from my_layers import layer\n")
    plain()
    write(tmp_path / "my_layers.py", "def layer(): return 1")
    assert plain()[1] == ["mine", "mine"]


def test_variants_that_start_from_other_weights_share_no_encoder(plain, tmp_path):
    recipe = shipped_recipes()["lightgcn"].read_text().replace("    l2: L2 =", "    scale: float = 1\n    l2: L2 =")
    built = "GraphModel(graph, LightGCN(settings.layers), dim=settings.dim, l2=settings.l2)"
    write(
        tmp_path / "mine.py",
        recipe.replace(f"return {built}", f"(m := {built}).table.data *= settings.scale; return m"),
    )
    plain(PLAIN.replace("dim = 8", "pretrain = true, sweep.scale = [20]"), "--trials", 0, "--seeds", 1)
    assert len(list(tmp_path.glob("out/encoders/*/*"))) == 2


def test_a_study_needs_no_source_and_refits_on_request(tmp_path):
    raw_files(tmp_path)
    file = write(tmp_path / "study.toml", PLAIN.replace('source = "source.csv", ', ""))
    result = study(file, tmp_path / "out", "--trials", 0, "--seeds", 1, "--refit")
    assert result.exit_code == 0, result.stderr
    assert all("refit" in model["labels"] for model in report_of(tmp_path / "out")["models"])
