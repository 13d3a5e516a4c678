"""UniSRec: a Transformer over the text of items, pre-trained on the source. It needs content.

Hou et al., "Towards Universal Sequence Representation Learning for Recommender Systems", KDD 2022.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cdrec.models.sequence import Shape
from cdrec.models.sequential.unisrec import UniSRec
from cdrec.runs.script import main
from cdrec.training.content import required_content
from cdrec.training.sampling import SequenceSampler
from cdrec.training.settings import (
    SEQUENCE_SEARCH,
    AttentionSettings,
    Blocks,
    Heads,
    Option,
    Temperature,
)
from cdrec.training.trainer import Trainer


@dataclass(frozen=True)
class Settings(AttentionSettings):
    heads: Heads = 2
    blocks: Blocks = 2
    temperature: Temperature = 0.07
    item_ids: Annotated[bool, Option("Add a vector of its own to each item with rows: the transductive mode.")] = True
    pretrain_epochs: Annotated[int, Option("Most epochs on the source's sequences. 0 skips them.", 0)] = 5
    freeze: Annotated[bool, Option("Keep the pre-trained positions and Transformer as they are.")] = True


SEARCH = {**SEQUENCE_SEARCH, "freeze": [True, False]}


def train(trainer: Trainer, settings: Settings) -> UniSRec:
    history = trainer.history
    content = required_content(trainer)
    text = content.topics[content.stand_ins]
    model = UniSRec(
        history,
        Shape.of(settings),
        ((text - text.mean(0)) * text.shape[1] ** 0.5).to(trainer.device),
        blocks=settings.blocks,
        heads=settings.heads,
        temperature=settings.temperature,
        item_ids=settings.item_ids,
    )
    source = history.without({"target": np.ones(len(history.target), bool)})
    can_pretrain = bool(content.topics[: history.source.n_items].any()) and history.source.user_degree.max() > 1
    if settings.pretrain_epochs and trainer.choose("source", lambda: {"pretrains": float(can_pretrain)})["pretrains"]:
        model.is_pretraining = True
        schedule = replace(settings, epochs=min(settings.epochs, settings.pretrain_epochs))
        trainer.fit(model, SequenceSampler(source, settings.max_length), schedule, "pretrain", "loss")
        trainer.labels.append("pre-trained")
        model.is_pretraining = False
        if settings.freeze:
            model.freeze_encoder()
    return trainer.fit(model, SequenceSampler(history, settings.max_length), settings)


if __name__ == "__main__":
    main(__name__)
