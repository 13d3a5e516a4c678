"""`cdrec` with every epoch cut short, so that large data can be timed. Arguments: the steps to take, then the command.

The steps that are skipped count as the mean of the later half of those that were taken. That is rough for sequence
models, whose batches differ in length.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from cdrec.cli.main import main
from cdrec.training import loop


def cap_epochs(most: int) -> None:
    run_epoch, epoch = loop._run_epoch, loop.Epoch
    skipped_seconds, steps = 0.0, 1

    def capped_epoch(model: Any, sampler: Any, *arguments: Any) -> tuple[float, int]:
        def first_batches(rng: Any, size: int, device: torch.device) -> Iterator[Any]:
            nonlocal skipped_seconds, steps
            seconds = list[float]()
            for steps, batch in enumerate(sampler(rng, size, device), 1):
                if steps <= most:
                    started = time.perf_counter()
                    yield batch
                    if device.type == "cuda":
                        torch.cuda.synchronize(device)
                    seconds.append(time.perf_counter() - started)
            skipped_seconds = statistics.mean(seconds[len(seconds) // 2 :]) * (steps - len(seconds))

        return run_epoch(model, None if sampler is None else first_batches, *arguments)

    def whole_epoch(*fields: Any) -> Any:
        taken = epoch(*fields)
        return replace(taken, steps=steps, seconds=taken.seconds + skipped_seconds)

    vars(loop).update(_run_epoch=capped_epoch, Epoch=whole_epoch)


if __name__ == "__main__":
    cap_epochs(int(sys.argv[1]))
    main(sys.argv[2:])
