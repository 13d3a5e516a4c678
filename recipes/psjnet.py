"""PSJNet: pi-Net with a state for each role, joined by attention (PSJNet-II).

Sun et al., "Parallel Split-Join Networks for Shared Account Cross-domain Sequential Recommendations", TKDE 2023.
"""

from dataclasses import dataclass

from cdrec.models.sequence import Shape
from cdrec.models.sequential.psjnet import SplitJoinBridge
from cdrec.models.sequential.two_flows import TwoFlows
from cdrec.runs.script import main
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import SEQUENCE_SEARCH, Roles, SequenceEncoder, SequenceSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(SequenceSettings):
    encoder: SequenceEncoder = "attention"
    roles: Roles = 5

    needs_source = True


SEARCH = SEQUENCE_SEARCH


def train(trainer: Trainer, settings: Settings) -> TwoFlows:
    def bridge() -> SplitJoinBridge:
        return SplitJoinBridge(settings.dim, settings.roles)

    model = TwoFlows(trainer.history, Shape.of(settings), settings.encoder, bridge)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
