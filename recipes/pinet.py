"""pi-Net: an encoder for each domain, and a recurrent filter that passes its states to the other.

Ma, Ren, Lin, Chen, Ma and de Rijke, "pi-Net: A Parallel Information-sharing Network for Shared-account Cross-domain
Sequential Recommendations", SIGIR 2019.
"""

from dataclasses import dataclass

from cdrec.models.sequence import Shape
from cdrec.models.sequential.pinet import FilterBridge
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
    def bridge() -> FilterBridge:
        return FilterBridge(settings.dim, settings.roles)

    model = TwoFlows(trainer.history, Shape.of(settings), settings.encoder, bridge)
    return trainer.fit(model, SequenceSampler(trainer.history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
