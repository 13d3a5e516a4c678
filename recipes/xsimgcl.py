"""XSimGCL: LightGCN with noisy layers and a contrast in one pass, on the target alone.

Yu et al., "XSimGCL: Towards Extremely Simple Graph Contrastive Learning for Recommendation", TKDE 2023.
"""

from dataclasses import dataclass
from typing import Annotated

from cdrec.errors import CdrecError
from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.xsimgcl import NoisyContrast, XSimGCL
from cdrec.runs.script import main
from cdrec.training.sampling import TripleSampler
from cdrec.training.search import Range
from cdrec.training.settings import L2, ContrastWeight, Dim, Layers, LearningRate, Option, Temperature, TrainingSettings
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(TrainingSettings):
    lr: LearningRate = 0.01
    dim: Dim = 64
    layers: Layers = 3
    l2: L2 = 0.01
    noise: Annotated[float, Option("Length of the noise that each layer gets.", 0)] = 0.2
    contrast_weight: ContrastWeight = 0.2
    temperature: Temperature = 0.15
    contrast_layer: Annotated[int, Option("The layer that the output is contrasted with.", 1)] = 1

    uses_source = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contrast_layer > self.layers:
            raise CdrecError(f"--contrast-layer {self.contrast_layer} needs at least as many --layers.")


SEARCH = {
    "lr": Range(0.002, 0.03, log=True),
    "l2": Range(0.0001, 0.03, log=True),
    "contrast_weight": Range(0.005, 0.3, log=True),
    "noise": [0.05, 0.1, 0.2],
}


def train(trainer: Trainer, settings: Settings) -> XSimGCL:
    target = trainer.history.target
    contrast = NoisyContrast(settings.contrast_weight, settings.noise, settings.temperature, settings.contrast_layer)
    graph = InteractionGraph(target, trainer.device)
    model = XSimGCL(graph, contrast, dim=settings.dim, layers=settings.layers, l2=settings.l2)
    return trainer.fit(model, TripleSampler(target), settings)


if __name__ == "__main__":
    main(__name__)
