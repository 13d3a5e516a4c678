"""Try every shipped model on a GPU, against the CPU."""

import torch

from cdrec.data.dataset import Dataset
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.settings import PrepareSettings
from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.errors import reported
from cdrec.evaluation.evaluator import evaluate
from cdrec.evaluation.ranking import Scorers
from cdrec.runs.execute import new_trainer
from cdrec.runs.probe import probes_agree, take_probe
from cdrec.runs.recipe import Recipe, shipped_recipes
from cdrec.training.device import torch_for

_CPU = torch.device("cpu")
_WORLD = World(users=80, items=60, tastes=4)
_BATCH = 64  # enough steps for one to be captured and replayed
_NEGATIVES = (9,)
_MOST_MOVED_RANKS = 0.2  # where rounding swaps close scores


def check_models(device: torch.device, epochs: int = 2) -> dict[str, str | None]:
    """Each model's fault on the device, or None if the CPU gives the same scores and ranks from its weights."""
    inputs = Inputs(*_WORLD.events(), links=[_WORLD.links()], meta=[_WORLD.descriptions()])
    dataset = prepare(inputs, PrepareSettings(split="leave-one-out"))
    faults = {}
    for name in shipped_recipes():
        try:
            with torch_for(dataset):
                faults[name] = _difference(Recipe.load(name), dataset, device, epochs)
        except Exception as error:  # one model's fault must not hide the others'
            faults[name] = reported(error)
    return faults


def _difference(recipe: Recipe, dataset: Dataset, device: torch.device, epochs: int) -> str | None:
    settings = recipe.settings(epochs=epochs, batch_size=_BATCH)
    there, here = (new_trainer(recipe.name, dataset, 0, each) for each in (device, _CPU))
    probes = []
    ranks = []
    for trainer in (there, here):
        if trainer is here:
            here.replay(there.weights)
        scorers = Scorers(recipe.train(trainer, settings).to(trainer.device), trainer.history)
        probes.append(take_probe(scorers, trainer.device))
        ranks.append(evaluate(scorers, dataset, Split.VALID, trainer.device, _NEGATIVES).ranks["rank"])
    if not probes_agree(*probes):
        return "its scores differ from the CPU's"
    return "its ranks differ from the CPU's" if (ranks[0] != ranks[1]).mean() > _MOST_MOVED_RANKS else None
