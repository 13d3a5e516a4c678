"""UniCDR: aggregators of a user's history in each domain and in both, with masking and a contrast.

Cao, Li, Yu, Guo, Liu and Wang, "Towards Universal Cross-Domain Recommendation", WSDM 2023.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from cdrec.models.transfer.unicdr import UniCDR, Weighting
from cdrec.runs.script import main
from cdrec.training.sampling import TwoDomainSampler
from cdrec.training.search import Range
from cdrec.training.settings import Dim, Dropout, LearningRate, Option, TrainingSettings, TrainNegatives, WeightDecay
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.005
    dim: Dim = 64
    dropout: Dropout = 0.6
    weight_decay: WeightDecay = 0.00001
    train_negatives: TrainNegatives = 10
    aggregator: Annotated[
        Literal["auto", "attention", "mean"], Option("auto is the paper's: the mean for new users, else attention.")
    ] = "mean"
    own_share: Annotated[float, Option("The user's own vector's share of an aggregate.", 0, 1)] = 0.5
    prediction_weight: Annotated[float, Option("The prediction's share of the loss, beside the contrast.", 0, 1)] = 0.9

    needs_source = True


SEARCH = {
    "lr": Range(0.001, 0.02, log=True),
    "weight_decay": Range(0.000001, 0.0001, log=True),
    "prediction_weight": Range(0.2, 1),
    "dropout": Range(0.2, 0.8),
}


def train(trainer: Trainer, settings: Settings) -> UniCDR:
    usual: Weighting = "mean" if trainer.history.protocol.holds_out_users else "attention"
    model = UniCDR(
        trainer.history,
        trainer.device,
        dim=settings.dim,
        weighting=usual if settings.aggregator == "auto" else settings.aggregator,
        own_share=settings.own_share,
        prediction_weight=settings.prediction_weight,
        dropout=settings.dropout,
    )
    return trainer.fit(model, TwoDomainSampler(trainer.history, settings.train_negatives), settings)


if __name__ == "__main__":
    main(__name__)
