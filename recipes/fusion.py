"""Fusion: a learned ranker over walks, factors, popularity, activity and time. Start here.

It retrieves candidates by a blend of its signals, and orders them by a small network that learns on hold-outs of the
training rows. On a split by time, SASRec is one of the signals.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from cdrec.data.history import History
from cdrec.models.fusion import Fusion, Ranker, Sources
from cdrec.models.sasrec import SASRec
from cdrec.models.sequence import Shape
from cdrec.runs.script import main
from cdrec.training.checkpoint import Weights
from cdrec.training.holdouts import rehearsals
from cdrec.training.reranking import fit_ranker
from cdrec.training.sampling import SequenceSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    AverageWeights,
    BatchSize,
    Epochs,
    LearningRate,
    Option,
    SequenceSettings,
    TrainingSettings,
    UseLinks,
    UseSource,
    WeightDecay,
)
from cdrec.training.trainer import Trainer

LARGE_CATALOGUE, SAMPLED_ITEMS = 50_000, 8192


@dataclass(frozen=True)
class Settings(TrainingSettings):
    epochs: Epochs = 12
    batch_size: BatchSize = 128
    lr: LearningRate = 0.003
    weight_decay: WeightDecay = 0.0003
    average_weights: AverageWeights = True
    width: Annotated[int, Option("The ranker's first hidden layer.", 1, 4096)] = 64
    cases: Annotated[int, Option("Training rows to hold out for the ranker.", 100, 1_000_000)] = 40_000
    candidates: Annotated[
        int | None, Option("Items that the ranker orders.  [default: 4% of them, from 300 to 2,000]", 10, 100_000)
    ] = None
    sequence_model: Annotated[bool, Option("On a split by time, train SASRec as a signal.")] = True
    use_source: UseSource = True
    use_links: UseLinks = False


SEARCH = {"lr": Range(0.001, 0.01, log=True), "weight_decay": Range(0.00003, 0.003, log=True), "width": [32, 64, 128]}


def train(trainer: Trainer, settings: Settings) -> Fusion:
    if not settings.use_source:
        trainer.ignore_source()

    def sasrec(history: History, stage: str) -> SASRec | None:
        if not (settings.sequence_model and history.by_time):
            return None
        sampled = SAMPLED_ITEMS if history.n_items > LARGE_CATALOGUE else None
        own = SequenceSettings(epochs=settings.epochs, valid_users=settings.valid_users, sampled_softmax=sampled)
        model = SASRec(history, Shape.of(own), blocks=2, heads=1)
        return trainer.fit(model, SequenceSampler(history, own.max_length), own, stage)

    def learn() -> Weights:
        inner = rehearsals(trainer.history, settings.cases, trainer.rng)
        unspoilt = replace(sources, sequence_model=sasrec(inner[-1].history, "inner sequences") if inner else None)
        return fit_ranker(trainer, unspoilt, inner, settings, settings.width).state_dict()

    links = trainer.use_links() if settings.use_links else None
    sources = Sources(trainer.history, links, sasrec(trainer.history, "sequences"), trainer.device, settings.candidates)
    sources.modes = trainer.remember("factors", sources.find_modes)
    weights = trainer.remember("fusion", learn)
    ranker = Ranker(weights["mean"], weights["spread"], settings.width)
    ranker.load_state_dict(weights)
    return Fusion(sources, ranker)


if __name__ == "__main__":
    main(__name__)
