"""A study file is checked as a whole before anything is trained."""

import pytest
from helpers import cli_error
from studies import study, write

from cdrec.data.pairs import shipped_pairs
from cdrec.study.definition import read_study, shipped_studies
from cdrec.study.part import Part
from cdrec.study.plan import load_plan


@pytest.mark.parametrize("name", shipped_studies())
def test_a_shipped_study_is_valid_and_gives_every_baseline_the_same_budget(name, small_folder, tmp_path):
    plan = load_plan(shipped_studies()[name], tmp_path, [small_folder])
    for model in plan.models:
        assert plan.trials_of(model) == plan.trials * (model.search.recipe.name not in ("popularity", "walk", "fusion"))
    assert {table.pair for table in read_study(plan.file, {}).datasets.values()} <= shipped_pairs().keys()


def test_every_problem_is_named_at_once(tmp_path):
    text = """
        reference = "Lightgcn"
        metrics = ["map@10"]
        negatives = 100
        margin = "wide"
        datasets.a = { source = "missing.csv", target = "missing.csv" }
        datasets.b = { path = "data", split_seeds = 2 }
        datasets.c = { pair = "sport-phone", min_users = 3 }
        [models]
        LightGCN = { pretrain = true, target_only = "sgl" }
        sgl = {}
        cmf = { dim = 0 }
        conet = { l3 = 1 }
        ppgn = { sweep = { dropout = [0.1, 2] } }
        bitgcf = { search = { lr = { low = 1, high = 0.1 } } }
        pgprec = { hard_prompts = true }
        ngcf = { pretrain = true, pretrained = "nowhere" }
        mine = { recipe = "mine.py" }
        unknown = {}
        other = { variant_of = "nobody" }
    """
    write(tmp_path / "mine.py", "import nothing_of_that_name")
    result = study(write(tmp_path / "study.toml", text), tmp_path / "out")
    lines = dict(line.strip().split(": ", 1) for line in result.stderr.splitlines())
    expected = {
        "reference": "Did you mean 'LightGCN'",
        "metrics": "map@10",
        "negatives": "not 100",
        "margin": "'wide'",
        "datasets.a": "missing.csv",
        "datasets.b": "split_seeds",
        "datasets.c": "Did you mean 'min_user'",
        "models.LightGCN.target_only": "sgl learns from the source",
        "models.cmf": "at least 1",
        "models.conet": "no setting 'l3'",
        "models.ppgn": "at most 0.99",
        "models.bitgcf": "must rise",
        "models.pgprec": "true or false",
        "models.ngcf": "nowhere",
        "models.mine": "nothing_of_that_name",
        "models.unknown": "Unknown model",
        "models.other": "'nobody'",
    }
    assert lines.keys() - {"Error"} == expected.keys()
    assert [place for place, cause in expected.items() if cause not in lines[place]] == []
    assert result.exit_code and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[models.cmf", "not a TOML file"),
        ("a = " + "[" * 5000, "not a TOML file"),
        ("#" * (2 << 20), "larger than 1 MiB"),
        ("trails = 3\n[models.cmf]", "Did you mean 'trials'"),
        ("[[models]]\nrecipe = 'cmf'", "[models.NAME]"),
        ("seeds = 1000000000000\n[models.cmf]", "at most 1000"),
        ("seeds = 1000\n[models.cmf]\nsweep.dim = " + str(list(range(1, 200))), "more than 100,000"),
        ("settings.epoch = 3\n[models.cmf]", "Did you mean 'epochs'"),
        ("[models]\ncmf.target_only = 'cdmf'\ncdmf = {}", "cdmf learns from the source"),
        ("[models]\nbprmf.target_only = 'popularity'\npopularity = {}", "bprmf does not learn from the source"),
        ("[models.cmf]\nbatch-size = 1\nbatch_size = 2", "twice"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_one_message(small_folder, tmp_path, text, cause):
    result = study(write(tmp_path / "study.toml", text), tmp_path / "out", "--data", small_folder)
    assert result.exit_code and cause in result.stderr


def test_keys_may_be_spelt_as_options_and_variants_inherit(small_folder, tmp_path):
    text = """\ufeffSeeds = 2
        Settings = { Batch-Size = 64, layers = 1 }
        [Models]
        SGL = { Augmentation = "Node", dim = 8, search.drop-rate = [0.1, 0.3] }
        wide = { variant-of = "SGL", search.dim = [64, 128], drop_rate = 0.2 }
        ncf = { hidden = "8,4" }
    """
    plan = load_plan(write(tmp_path / "study.toml", text), tmp_path, [small_folder])
    sgl, wide, ncf = (model.search for model in plan.models)
    assert (plan.seeds, plan.reference) == ([0, 1], "SGL")
    assert sgl.fixed == {"batch_size": 64, "layers": 1, "augmentation": "node", "dim": 8}
    assert wide.fixed == {"batch_size": 64, "layers": 1, "augmentation": "node", "drop_rate": 0.2}
    assert (sgl.space["drop_rate"], wide.space["dim"]) == ([0.1, 0.3], [64, 128])
    assert ncf.fixed == {"batch_size": 64, "hidden": (8, 4)}


def test_a_folder_of_other_files_is_left_alone(small_folder, tmp_path):
    result = study(write(tmp_path / "study.toml", "[models.cmf]"), tmp_path, "--data", small_folder)
    assert "already exists" in result.stderr and [path.name for path in tmp_path.iterdir()] == ["study.toml"]


def test_a_part_of_a_study_keeps_what_its_models_are_compared_with(small_folder, tmp_path):
    part = Part(only=("bitgcf, pgprec-soft",), sweeps=False, settings=("dim=8", "Valid-Users=50"))
    plan = load_plan(shipped_studies()["pgprec"], tmp_path, [small_folder], part=part)
    models = {model.name: model for model in plan.models}
    assert list(models) == ["BiTGCF-SD", "BiTGCF", "SGL-SD", "SGL-PT", "PGPRec", "PGPRec-soft", "PGPRec-SD"]
    assert not models["PGPRec"].sweep and models["PGPRec"].search.fixed == {"dim": 64, "valid_users": 50}
    assert models["BiTGCF"].search.fixed == {"dim": 8, "valid_users": 50}


@pytest.mark.parametrize(
    ("option", "message"),
    [("--only=LihgtGCN", "LightGCN"), ("--set=dim", "NAME=VALUE"), ("--set=dims=8", "no model has a setting 'dims'")],
)
def test_a_mistyped_part_is_named(option, message, small_folder, tmp_path):
    assert message in cli_error("study", "fusion", "--data", small_folder, "--out", tmp_path / "out", option)
