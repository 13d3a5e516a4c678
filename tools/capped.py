"""`cdrec train` with every epoch cut short, so that large data can be timed.

Arguments: the steps to take, the model, and its options. The steps that are skipped count as the mean of the later half
of those that were taken. That is rough for sequence models, whose batches differ in length.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cdrec.cli.train import recipe_command
from cdrec.models.base import Model
from cdrec.runs.recipe import Recipe
from cdrec.training.sampling import Sampler, default_batch_size
from cdrec.training.settings import TrainingSettings
from cdrec.training.trainer import Trainer


class CappedSampler:
    """The first batches of another sampler. It notes each epoch's steps, and the seconds that it skipped."""

    def __init__(self, sampler: Sampler, most: int) -> None:
        self.sampler = sampler
        self.most = most
        self.epochs: list[tuple[int, float]] = []

    def __call__(self, rng: np.random.Generator, size: int, device: torch.device) -> Iterator[Any]:
        seconds = []
        steps = 0
        for steps, batch in enumerate(self.sampler(rng, size, device), 1):
            if steps <= self.most:
                started = time.perf_counter()
                yield batch
                if device.type == "cuda":
                    torch.cuda.synchronize(device)
                seconds.append(time.perf_counter() - started)
        self.epochs.append((steps, statistics.mean(seconds[len(seconds) // 2 :]) * (steps - len(seconds))))


def capped(recipe: Recipe, most: int) -> Recipe:
    def train(trainer: Trainer, settings: TrainingSettings) -> Model:
        whole_fit = trainer.fit

        def fit(
            model: Model,
            sampler: Sampler | None,
            schedule: TrainingSettings,
            stage: str = "train",
            *rest: Any,
            **options: Any,
        ) -> Model:
            if sampler is None:
                return whole_fit(model, sampler, schedule, stage, *rest, **options)
            short = CappedSampler(sampler, most)
            schedule = replace(schedule, batch_size=schedule.batch_size or default_batch_size(sampler))
            whole_fit(model, short, schedule, stage, *rest, **options)
            record = trainer.stages[stage]
            record.epochs = [
                replace(epoch, steps=steps, seconds=epoch.seconds + skipped)
                for epoch, (steps, skipped) in zip(record.epochs, short.epochs, strict=True)
            ]
            return model

        vars(trainer)["fit"] = fit
        return recipe.train(trainer, settings)

    return replace(recipe, train=train)


if __name__ == "__main__":
    recipe_command(capped(Recipe.load(sys.argv[2]), int(sys.argv[1])))(sys.argv[3:])
