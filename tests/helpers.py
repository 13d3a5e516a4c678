import json

import numpy as np
import pandas as pd
import torch
from click.testing import CliRunner
from torch.nn import functional as F

from cdrec.cli.main import main
from cdrec.data.history import History, Interactions
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.protocols.base import protocol_of
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.evaluation.evaluator import evaluate, scorers_for
from cdrec.evaluation.ranking import Scorers, rank_cases
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.base import Triples
from cdrec.runs.execute import new_trainer, train_run
from cdrec.runs.recipe import Recipe
from cdrec.training.settings import SequenceSettings

CPU = torch.device("cpu")


def interactions(matrix):
    user, item = np.nonzero(matrix)
    return Interactions(user, item, np.arange(len(user)), np.full(len(user), np.nan), *np.shape(matrix))


def protocol(split):
    return protocol_of(PrepareSettings(split=split))


def results_on_test(model, dataset, device, negatives=()):
    return evaluate(scorers_for(model, dataset, Split.TEST), dataset, Split.TEST, device, negatives)


def ranking_of(model, cases, device, *rest, **options):
    return rank_cases(Scorers(model, cases.input)[cases.domain], cases, device, *rest, **options)


def history(source, target):
    users, items = (pd.RangeIndex(count).astype("str") for count in np.shape(source))
    return History(interactions(source), interactions(target), users, items, {"source": len(items)}, protocol("random"))


SOURCE = [[1, 1, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]]
TARGET = [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 0]]
HISTORY = history(SOURCE, TARGET)
GRAPH = InteractionGraph(HISTORY.target, CPU)
USERS = torch.arange(4)
BATCH = Triples(torch.tensor([0, 1, 1]), torch.tensor([[0, 1], [1, 0], [2, 0]]))
BOTH = {"source": Triples(torch.tensor([0, 3]), torch.tensor([[1, 3], [2, 0]])), "target": BATCH}


def scores(model, domain="target"):
    with torch.no_grad():
        return model.eval().scorer(domain, HISTORY)(USERS)


def logistic(score, label):
    return F.softplus(score) - label * score


def mean_logistic(matrix, batch):
    return logistic(matrix[batch.user[:, None], batch.items], torch.tensor([1, 0])).mean()


def randomised(model):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return model


def dense_adjacency(matrix):
    matrix = torch.as_tensor(np.asarray(matrix), dtype=torch.float64)
    users, items = matrix.shape
    adjacency = torch.zeros(users + items, users + items, dtype=torch.float64)
    adjacency[:users, users:] = matrix
    adjacency[users:, :users] = matrix.T
    return adjacency


def dense_sym(matrix):
    adjacency = dense_adjacency(matrix)
    root = adjacency.sum(1).clamp(min=1).sqrt()
    return adjacency / root[:, None] / root


def assert_close(actual, expected):
    torch.testing.assert_close(actual.double().cpu(), torch.as_tensor(expected).double(), rtol=1e-4, atol=1e-5)


def assert_same_loss(model, ours, plain):
    """In value, and in the gradient of every tuned parameter."""
    assert_close(ours, plain)
    tuned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for pair in zip(*(torch.autograd.grad(loss, tuned, materialize_grads=True) for loss in (ours, plain)), strict=True):
        torch.testing.assert_close(*pair, rtol=1e-3, atol=1e-4)


def planted_dataset(world, absent=0, split="random", described=False, **settings):
    source, target = world.events()
    users = source["user"].unique()
    source = source[~source["user"].isin(users[:absent])]
    target = target[~target["user"].isin(users[absent : 2 * absent])]
    return prepare(
        Inputs(source, target, links=[world.links()], meta=[world.descriptions()] * described),
        PrepareSettings(split=split, new_items="none", **settings),
        "Planted",
    )


def reads_sequences(name):
    return issubclass(Recipe.load(name).settings, SequenceSettings)


def prepared(source, target, split="random", **settings):
    return prepare(Inputs(source, target), PrepareSettings(split=split, **settings))


def named_rows(dataset, domain):
    events = dataset.events[domain]
    return events.assign(user=dataset.user_ids[events["user"]], item=dataset.item_ids(domain)[events["item"]])


def pairs(frame):
    return set(zip(frame["user"], frame["item"], strict=True))


def fit(name, dataset, seed=0, device=CPU, **options):
    """The trained model and its trainer, with nothing stored."""
    recipe = Recipe.load(name)
    trainer = new_trainer(name, dataset, seed, device)
    return recipe.train(trainer, recipe.settings(**options)).to(device), trainer


def train(name, data, out, seed=0, refit=False, **options):
    recipe = Recipe.load(str(name))
    return train_run(recipe, recipe.settings(**options), data, out, seed, "cpu", refit)


def cli(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json"))


def cli_error(*arguments):
    """An uncaught exception fails the test, so a message here also means no traceback."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0, result.stdout
    return result.stderr
