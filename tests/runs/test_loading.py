"""A run stands alone: it needs no dataset, fits nothing when it is loaded, and notices changed code."""

import shutil
import sys

import pytest
import torch
from helpers import cli, cli_error, train

import cdrec
from cdrec.models.fusion import retriever as fusion
from cdrec.models.fusion.signals import neighbours
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.serving.recommender import Recommender
from cdrec.training.settings import Role

RECIPE = """
import torch
from cdrec.models.base import Model
from cdrec.training.settings import TrainingSettings
from dataclasses import dataclass

@dataclass(frozen=True)
class Settings(TrainingSettings):
    pretrained: str = "all-MiniLM-L6-v2"
    weight_decay: str = "slow"

class Table(Model):
    def __init__(self, history):
        super().__init__()
        self.table = torch.from_numpy(history.target.item_degree).float().repeat(history.n_users, 1)

    def scorer(self, domain, history):
        return lambda user: self.table[: len(user)]

def train(trainer, settings):
    return Table(trainer.history)
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "own.py").write_text(RECIPE)
    return tmp_path / "own.py"


@pytest.mark.parametrize("name", ["fusion", "itemknn", "pgprec", "mifn"])
def test_a_copied_run_works_without_its_dataset(name, small_folder, tmp_path):
    data = shutil.copytree(small_folder, tmp_path / "here" / "data")
    run = cdrec.train(name, data, out=tmp_path / "here" / "run", epochs=1)
    lists = run.recommend()
    sampled = run.evaluate(negatives=7)
    shutil.copytree(run.path, tmp_path / "server")
    shutil.rmtree(tmp_path / "here")
    copy = cdrec.load(tmp_path / "server")
    assert copy.recommend().equals(lists) and copy.evaluate(negatives=7).equals(sampled)


@pytest.mark.parametrize("name", shipped_recipes())
def test_loading_trains_and_fits_nothing(name, run_of, monkeypatch):
    folder = run_of(name, **{"cooccurrence": True} if name == "mifn" else {}).path

    def forbidden(*_, **__):
        pytest.fail("It was fitted again.")

    for module in list(sys.modules.values()):
        for fit in ("run_stage", "nearest_items", "leading_modes", "_repeated_pairs", "leading_ranks"):
            if module.__name__.startswith("cdrec.") and hasattr(module, fit):
                monkeypatch.setattr(module, fit, forbidden)
    assert len(cdrec.load(folder, device="cpu").recommend(k=1))


@pytest.mark.parametrize(
    "change", ["- self.table", "1 + self.table", "self.table.index_fill(1, torch.tensor([1]), 99)"]
)
def test_a_recipe_that_now_scores_otherwise_is_refused_by_name(change, recipe, small, small_folder, tmp_path):
    train(recipe, small_folder, tmp_path / "run")
    command = "recommend", tmp_path / "run", "--user", small.user_ids[0], "--recipe", recipe
    recipe.write_text(RECIPE + "# A comment changes no score.\n")
    cli(*command)
    recipe.write_text(RECIPE.replace("user: self.table", f"user: {change}"))
    message = cli_error(*command)
    assert f"{tmp_path / 'run'} is refused: own now gives other scores" in message and "own.py has changed" in message


def test_a_change_in_cdrec_itself_is_noticed(run_of, monkeypatch):
    folder = run_of("fusion").path
    monkeypatch.setattr(neighbours, "_OTHER_DOMAIN", 5)
    with pytest.raises(cdrec.CdrecError, match="fusion now gives other scores"):
        cdrec.load(folder).recommend()


def test_a_run_keeps_its_signals_when_others_are_added(run_of, monkeypatch):
    lists = cdrec.load(run_of("fusion").path).recommend()
    for module in ("cdrec.models.fusion.signals", fusion.__name__):
        monkeypatch.setattr(f"{module}.SIGNALS", (*fusion.SIGNALS, "activity"))
    assert cdrec.load(run_of("fusion").path).recommend().equals(lists)


def test_ranking_leaves_a_scorers_own_table_alone(recipe, small_folder, tmp_path):
    run = train(recipe, small_folder, tmp_path / "run")
    recommender = Recommender.of(run, recipe=recipe, device="cpu")
    before = recommender.loaded.model.table.clone()
    list(recommender.lists(recommender.request("target"), 5))
    assert torch.equal(recommender.loaded.model.table, before)
    same_model = train("popularity", small_folder, tmp_path / "other")
    assert run.test.cases("target")["rank"].tolist() == same_model.test.cases("target")["rank"].tolist()


def test_a_users_settings_are_not_taken_for_ours(recipe, small_folder, tmp_path):
    """The recipe's `pretrained` names no run."""
    cli("train", recipe, "--data", small_folder, "--out", tmp_path / "run", "--pretrained", "bert")
    assert cdrec.load(tmp_path / "run").config["settings"]["pretrained"] == "bert"
    assert Recipe.load(str(recipe)).settings().value_of(Role.WEIGHT_DECAY) is None


@pytest.mark.parametrize("line", ["import absent_module", "from cdrec.models.layers import absent", "def (", "1 / 0"])
def test_a_recipe_that_does_not_load_gives_a_message(line, recipe, small_folder, tmp_path):
    recipe.write_text(f"# Mine\n{line}\n{RECIPE}")
    message = cli_error("train", recipe, "--data", small_folder, "--out", tmp_path / "run")
    assert f"{recipe} does not load" in message and "line 2" in message


@pytest.mark.parametrize(
    "statement",
    ["from own_parts.rates import RATE", "from own_parts import RATE", "def later():\n    import own_parts.rates"],
)
def test_a_recipes_hash_covers_the_constants_that_it_imports(statement, recipe, tmp_path, monkeypatch):
    (tmp_path / "own_parts").mkdir()
    (tmp_path / "own_parts/__init__.py").write_text("from .rates import RATE\n")
    monkeypatch.syspath_prepend(tmp_path)
    recipe.write_text(f"{statement}\n{RECIPE}")
    hashes = set()
    for rate in ("1", "1", "20"):
        (tmp_path / "own_parts/rates.py").write_text(f"RATE = {rate}\n")
        hashes.add(Recipe.load(str(recipe)).sha256)
        for name in ("own_parts", "own_parts.rates"):
            sys.modules.pop(name, None)
    assert len(hashes) == 2


def test_the_library_prints_nothing(small_folder, tmp_path, capfd, caplog):
    caplog.set_level("INFO", "cdrec")
    cdrec.train("bprmf", small_folder, out=tmp_path / "run", epochs=1).recommend()
    assert capfd.readouterr() == ("", "") and "bprmf train: epoch 1" in caplog.text
