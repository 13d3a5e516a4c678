"""PPGN: graph convolutions over both domains, then one MLP per domain.

Zhao, Li and Fu, "Cross-Domain Recommendation via Preference Propagation GraphNet", CIKM 2019.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.models.transfer.ppgn import PPGN
from cdrec.runs.script import main
from cdrec.training.sampling import UserPairSampler
from cdrec.training.search import Range
from cdrec.training.settings import (
    Dim,
    Dropout,
    Hidden,
    LearningRate,
    Option,
    TrainingSettings,
    TrainNegatives,
    ValidUsers,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.001
    valid_users: ValidUsers = 1500
    dim: Dim = 64
    graph_widths: Annotated[tuple[int, ...], Option("Widths of the graph layers.", 1, 4096)] = (32, 32, 16)
    hidden: Hidden = (32, 16, 8)
    train_negatives: TrainNegatives = 4
    dropout: Dropout = 0.3

    needs_source = True


SEARCH = {"lr": Range(0.0005, 0.01, log=True), "dropout": Range(0, 0.5), "dim": [16, 32, 64]}


def train(trainer: Trainer, settings: Settings) -> PPGN:
    trainer.join_products()
    model = PPGN(
        trainer.history,
        trainer.device,
        dim=settings.dim,
        graph_widths=settings.graph_widths,
        hidden=settings.hidden,
        dropout=settings.dropout,
    )
    return trainer.fit(model, UserPairSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
