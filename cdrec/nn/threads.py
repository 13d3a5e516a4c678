"""Blocks of work side by side, for steps of NumPy and SciPy, each of which uses one core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


def side_by_side[Block, Result](work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """`work` on each block, without gradients, on as many threads as torch may use."""
    work = torch.no_grad()(work)
    threads = torch.get_num_threads()
    if threads == 1 or len(blocks) == 1:
        return list(map(work, blocks))
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(work, blocks))
    finally:
        torch.set_num_threads(threads)  # which later threads start from
