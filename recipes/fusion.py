"""Fusion: a learned ranker over walks, factors, popularity, activity, time and content. Start here.

It retrieves candidates by a blend of its signals, and orders them by a small network that learns on hold-outs of the
training rows. On a split by time, SASRec is one of the signals.
"""

from dataclasses import dataclass, replace
from typing import Annotated, cast

from cdrec.data.history import History
from cdrec.evaluation.cases import Cases
from cdrec.models.fusion.model import Fusion
from cdrec.models.fusion.ranker import Ranker
from cdrec.models.fusion.retriever import Retriever, signal_places, signals_at
from cdrec.models.fusion.sequence_model import ContentSASRec
from cdrec.models.fusion.signals import SIGNALS
from cdrec.models.fusion.walk import is_large
from cdrec.models.renumbered import Renumbered
from cdrec.models.sequence import Shape
from cdrec.models.sequential.sasrec import SASRec
from cdrec.runs.script import main
from cdrec.training.content import item_content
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
    Prune,
    SequenceSettings,
    TrainingSettings,
    UseContent,
    UseLinks,
    UseSource,
    WeightDecay,
)
from cdrec.training.trainer import Trainer
from cdrec.training.weights import Weights

LARGE_CATALOGUE = 50_000
# A sampled softmax and larger steps take a third of the time. Content makes up for the accuracy that they cost.
WITH_CONTENT = SequenceSettings(
    patience=2, batch_size=128, lr=0.002, item_lr=0.008, sampled_softmax=1024, valid_users=2000
)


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
    prune: Prune = None
    use_content: UseContent = True
    use_source: UseSource = True
    use_links: UseLinks = False


SEARCH = {"lr": Range(0.001, 0.01, log=True), "weight_decay": Range(0.00003, 0.003, log=True), "width": [32, 64, 128]}


def train(trainer: Trainer, settings: Settings) -> Fusion:
    if not settings.use_source:
        trainer.ignore_source()

    def sasrec(history: History, stage: str, cases: list[Cases] | None = None) -> SASRec | None:
        """It is trained twice: without the ranker's `cases`, on which it stops, and with all rows."""
        if not (settings.sequence_model and history.by_time):
            return None
        plain = SequenceSettings(patience=3, sampled_softmax=8192 if history.n_items > LARGE_CATALOGUE else None)
        own = WITH_CONTENT if content else plain
        own = replace(own, epochs=settings.epochs)
        if settings.valid_users != Settings.valid_users:
            own = replace(own, valid_users=settings.valid_users)
        if content:
            model: SASRec = ContentSASRec(history, Shape.of(own), content, trainer.device)
            if not cases and (start := trainer.weights.get("inner sequences")):
                model.load_state_dict(start)
        else:
            model = SASRec(history, Shape.of(own), blocks=2, heads=1)
        return trainer.fit(model, SequenceSampler(history, own.max_length), own, stage, cases)

    def learn() -> Weights:
        inner = inner_holdouts(trainer.history, settings.cases, trainer.rng, with_new_items=content is not None)
        without_cases = sasrec(inner[-1].history, "inner sequences", inner[-1].cases) if inner else None
        ranker = fit_ranker(trainer, replace(retriever, sequence_model=without_cases), inner, settings, settings.width)
        return ranker.state_dict()

    history = trainer.history
    links = trainer.use_links() if settings.use_links else None
    content = item_content(trainer, history.next_domains) if settings.use_content else None
    signals = signals_at(trainer.remember("signals", lambda: signal_places(SIGNALS), draws=False))
    pruned = is_large(history) if settings.prune is None else settings.prune
    retriever = Retriever(signals, history, links, None, trainer.device, settings.candidates, {}, pruned, content)
    retriever.fitted = trainer.remember("factors", retriever.fit_signals)
    weights = trainer.remember("fusion", learn)
    retriever.sequence_model = sasrec(history, "sequences")
    ranker = Ranker(weights["mean"], weights["spread"], settings.width)
    ranker.load_state_dict(weights)
    return Fusion(retriever, ranker)


def update(trainer: Trainer, settings: Settings, trained: Renumbered) -> Fusion:
    """Keep the ranker and SASRec, and compute the other signals anew."""
    if not settings.use_source:
        trainer.ignore_source()
    old = cast(Fusion, trained.model)
    content = old.retriever.content
    numbers = trained.old
    if content and not numbers.same_content:
        content = (item_content(trainer, old.domains) or content).with_views_of(content)
        numbers = numbers.with_stand_ins(content.nearest)  # for SASRec
    retriever = replace(
        old.retriever,
        history=trainer.history,
        links=trainer.use_links() if settings.use_links else None,
        sequence_model=old.sequence_model and Renumbered(old.sequence_model, numbers),
        content=content,
    )
    retriever.fitted = trainer.remember("factors", retriever.fit_signals)
    return Fusion(retriever, old.ranker)


if __name__ == "__main__":
    main(__name__)
