"""Where tasks run: in processes of this machine, or on a Ray cluster."""

import importlib.util
import logging
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from multiprocessing.connection import Connection

import torch

from cdrec.errors import CdrecError
from cdrec.training.device import choose_device
from cdrec.workers.tasks import Outcome, Task, perform

ATTEMPTS = 3  # of a task whose process dies
DIED = f"Its process died {ATTEMPTS} times. If memory ran out, try fewer --workers."


@dataclass(frozen=True)
class Executor:
    """A pool of workers."""

    description: str
    slots: int  # tasks at once
    submit: Callable[[Task], Future[Outcome]]


@dataclass(frozen=True)
class Workers:
    """Where the user wants the work done."""

    device: str = "auto"
    count: int | None = None
    threads: int | None = None
    ray: str | None = None  # a cluster's address

    @property
    def device_here(self) -> str:
        """The device of this process, which need not have a cluster's GPUs."""
        return "auto" if self.ray and self.device.lower() == "cuda" else self.device

    def start(self) -> AbstractContextManager[Executor]:
        if self.ray:
            return ray_executor(self.ray, self.device, self.count, self.threads)
        return local_executor(self.device, self.count, self.threads)

    def start_if_asked(self) -> AbstractContextManager[Executor | None]:
        """No executor, and so work in this process, unless the user asked for workers."""
        return self.start() if self.ray or self.count or self.threads else nullcontext()


def outcome_of(future: Future[Outcome]) -> Outcome:
    """Wait for a task."""
    lost = future.exception()
    return Outcome(error=CdrecError(f"Its worker was lost: {lost}")) if lost else future.result()


def allocate_workers(devices: list[str], cores: int, workers: int | None, threads: int | None) -> tuple[list[str], int]:
    """Choose each worker's device, and the number of threads a worker.

    Small runs gain little from threads, so by default a core is a worker.
    """
    workers = workers or (max(1, cores // (threads or 1)) if devices == ["cpu"] else len(devices))
    return [devices[index % len(devices)] for index in range(workers)], threads or max(1, cores // workers)


def _devices(name: str) -> list[str]:
    device = choose_device(name)
    every_gpu = device.type == "cuda" and device.index is None
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())] if every_gpu else [str(device)]


class _Worker:
    """A local worker process that is restarted if it dies.

    It has a pool of its own, since a pool that loses a process fails all of its tasks.
    """

    def __init__(self, device: str, threads: int, parent_pipe: Connection) -> None:
        self.device = device
        self.threads = threads
        self.parent_pipe = parent_pipe
        self.pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _exit_with_parent, (self.parent_pipe,))

    def perform(self, task: Task, stopped: threading.Event) -> Outcome:
        for _ in range(ATTEMPTS):
            if stopped.is_set():
                break
            try:
                outcome = self.pool.submit(perform, task, self.device, self.threads).result()
            except BrokenProcessPool:
                self.pool = self._new_pool()
                continue
            if outcome.error and self.device != "cpu":  # after a CUDA error, all later work in that process fails too
                self.pool.shutdown()
                self.pool = self._new_pool()
            return outcome
        return Outcome(error=CdrecError(DIED))


def _exit_with_parent(parent_pipe: Connection) -> None:
    """Make this worker exit when the command's process does.

    The pipe closes when the command ends in any way, `kill -9` included.
    """

    def watch() -> None:
        parent_pipe.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_executor(device: str, workers: int | None, threads: int | None) -> Iterator[Executor]:
    """An executor whose workers are processes of this machine."""
    devices, threads = allocate_workers(_devices(device), torch.get_num_threads(), workers, threads)
    parent_pipe, parent_end = multiprocessing.Pipe(duplex=False)
    stopped = threading.Event()
    idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
    for each in reversed(devices):
        idle.put(_Worker(each, threads, parent_pipe))

    def run(task: Task) -> Outcome:
        worker = idle.get()
        try:
            return worker.perform(task, stopped)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(len(devices)) as waiters:
        try:
            description = f"{len(devices)} local workers on {', '.join(dict.fromkeys(devices))}, {threads} threads each"
            yield Executor(description, len(devices), lambda task: waiters.submit(run, task))
        finally:
            stopped.set()
            parent_end.close()
    while not idle.empty():
        idle.get().pool.shutdown()


@contextmanager
def ray_executor(address: str, device: str, workers: int | None, threads: int | None) -> Iterator[Executor]:
    """An executor whose workers are those of the Ray cluster at `address`."""
    if importlib.util.find_spec("ray") is None:
        raise CdrecError('--ray needs Ray. Install cdrec with its extra, on Python 3.14: pip install ".[ray]"')
    if (device := device.lower()) not in ("auto", "cpu", "cuda"):
        raise CdrecError("On a Ray cluster --device is auto, cpu or cuda. Ray hands out the GPUs.")
    if address == "local":  # Ray would start a cluster, and ask the clouds' metadata addresses where it runs
        raise CdrecError("--ray joins a cluster that is running. Without --ray, the work is done on this machine.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise CdrecError(f"Cannot join a Ray cluster at {address!r}: {error}") from error
    try:
        threads = threads or 1
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = int(device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes)))
        if not any(node.get("CPU", 0) >= threads and node.get("GPU", 0) >= gpus for node in nodes):
            raise CdrecError(f"No machine of the Ray cluster has {threads} cores{' and a GPU' * gpus}.")
        remote = ray.remote(num_cpus=threads, num_gpus=gpus, max_retries=ATTEMPTS - 1)(perform)
        where = "cuda" if gpus else "cpu"
        # Ray queues what does not fit, and an autoscaler needs to see that queue.
        yield Executor(
            f"a Ray cluster of {len(nodes)} machines, on {where}, {threads} threads a run",
            workers or 1000,
            lambda task: remote.remote(task, where, threads).future(),
        )
    finally:
        ray.shutdown()
