"""Fusion: a learned ranker over walks, factors, popularity, activity and time. Start here.

It retrieves candidates by a blend of its signals, and orders them by a small network that learns on hold-outs of the
training rows. On a split by time, SASRec is one of the signals.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from cdrec.data.history import History
from cdrec.models.fusion.model import Fusion, Retriever, signal_places, signals_at
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.signals import SIGNALS
from cdrec.models.sequence import Shape
from cdrec.models.sequential.sasrec import SASRec
from cdrec.runs.script import main
from cdrec.training.holdouts import inner_holdouts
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
from cdrec.training.weights import Weights

LARGE_CATALOGUE = 50_000
SAMPLED_ITEMS = 8192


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
        inner = inner_holdouts(trainer.history, settings.cases, trainer.rng)
        without_cases = replace(
            retriever, sequence_model=sasrec(inner[-1].history, "inner sequences") if inner else None
        )
        return fit_ranker(trainer, without_cases, inner, settings, settings.width).state_dict()

    links = trainer.use_links() if settings.use_links else None
    signals = signals_at(trainer.remember("signals", lambda: signal_places(SIGNALS), draws=False))
    sequence_model = sasrec(trainer.history, "sequences")
    retriever = Retriever(signals, trainer.history, links, sequence_model, trainer.device, settings.candidates)
    retriever.fitted = trainer.remember("factors", retriever.fit_signals)
    weights = trainer.remember("fusion", learn)
    ranker = Ranker(weights["mean"], weights["spread"], settings.width)
    ranker.load_state_dict(weights)
    return Fusion(retriever, ranker)


if __name__ == "__main__":
    main(__name__)
