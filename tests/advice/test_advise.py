"""`advise`, from files to a verdict and a model."""

import json
from dataclasses import replace

import pytest
from helpers import cli, cli_error
from logs import with_shuffled_users

import cdrec
from cdrec.advice import advise, decision
from cdrec.data.synthetic import World
from cdrec.workers.executors import Workers
from cdrec.workers.tasks import Training

SOURCE, TARGET = World(users=700, items=120, tastes=6, cross_listed=0).events()
NOISE = with_shuffled_users(SOURCE).assign(item=lambda rows: "n" + rows["item"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Advice that was interrupted once, in its third run."""
    folder = tmp_path_factory.mktemp("advice")
    for name, rows in {"planted": SOURCE, "shuffled": NOISE, "target": TARGET}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    options = {
        "source": [f"<i>{name}={folder / name}.csv" for name in ("planted", "shuffled")],
        "target": folder / "target.csv",
    }
    train = Training.work

    def interrupted(self, *arguments, **more):
        if len(list((folder / "out/runs").glob("*"))) == 2:
            raise KeyboardInterrupt
        return train(self, *arguments, **more)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "work", interrupted)
        advise.advise_on(None, options, folder / "out", 60, Workers("cpu"), seeds=1)
    advise.advise_on(None, options, folder / "out", 60, Workers("cpu"), seeds=1)
    return folder


def report_in(out):
    return json.loads((out / "report.json").read_text())


def test_a_planted_source_helps_and_a_shuffled_one_does_not(folder):
    report = report_in(folder / "out")
    planted, shuffled = report["sources"]
    assert (planted["source"], planted["verdict"]) == ("<i>planted", "helps") and shuffled["verdict"] != "helps"
    assert planted["interval"][0] < planted["difference"] < planted["interval"][1]
    assert planted["groups"]["cold"]["difference"] > planted["groups"]["regular"]["difference"]
    assert "<i>planted" in report["model_sources"] and "<i>" not in (folder / "out/report.html").read_text()


def test_the_best_on_validation_is_left_ready(folder):
    report = report_in(folder / "out")
    runs = [cdrec.load(path) for path in (folder / "out/runs").iterdir()]
    best = max(runs, key=lambda run: run.metrics["valid"]["ndcg@10"])
    final = cdrec.load(folder / "out/final")
    assert (final.config["model"], final.config["sources"]) == (best.config["model"], best.config["sources"])
    assert final.config["final"] and report["model"] == best.config["model"]
    user = TARGET["user"][0]
    assert not set(final.recommend(user, 50)["item"]) & set(TARGET["item"][TARGET["user"] == user])


def test_finished_advice_is_given_again_and_other_data_is_refused(folder):
    before = report_in(folder / "out")
    advice = cdrec.advise(folder / "out/data", out=folder / "out")
    assert report_in(folder / "out")["sources"] == before["sources"]
    assert advice.sources["verdict"].tolist() == [row["verdict"] for row in before["sources"]]
    assert "other data" in cli_error("advise", "--target", folder / "target.csv", "--out", folder / "out")
    assert "--split" in cli_error("advise", "--data", folder / "out/data", "--split", "random", "--out", folder / "x")


def test_too_few_minutes_skip_what_can_be_skipped_and_say_so(folder, tmp_path):
    said = cli("advise", "--target", folder / "target.csv", "--minutes", 0.01, "--out", tmp_path / "out")
    assert report_in(tmp_path / "out")["sources"] == [] and (tmp_path / "out/final").exists()
    assert "these were not tried: itemknn, ials" in said


def test_a_gain_that_validation_contradicts_is_inconclusive():
    row = {
        "source": "a",
        "group": "all",
        "users": 9,
        "reference_mean": 1,
        "difference": 1,
        "interval": (1, 1),
        "effect": "helps",
    }
    assert [decision._verdict([row], each)["verdict"] for each in (0.1, -0.1)] == ["helps", "inconclusive"]


def test_users_who_are_new_to_the_target_are_measured_against_popularity(tmp_path):
    source, target = replace(World(), users=150, items=60, tastes=3).events()
    advice = cdrec.advise(source=source, target=target, split="cold-user", minutes=0.01, out=tmp_path / "out")
    popularity = cdrec.train("popularity", tmp_path / "out/data", out=tmp_path / "popularity")
    assert advice.sources["without"].tolist() == [pytest.approx(popularity.metrics["test"]["ndcg@10"])]
