"""SASRec: causal self-attention over the mixed sequence.

Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.
"""

from dataclasses import dataclass

from cdrec.models.sequence import Shape
from cdrec.models.sequential.sasrec import SASRec
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import SEQUENCE_SEARCH, AttentionSettings, Blocks, TiedOutput
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(AttentionSettings):
    blocks: Blocks = 2
    tied_output: TiedOutput = True


SEARCH = SEQUENCE_SEARCH


def train(trainer: Trainer, settings: Settings) -> SASRec:
    model = SASRec(
        trainer.history, Shape.of(settings), blocks=settings.blocks, heads=settings.heads, tied=settings.tied_output
    )
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
