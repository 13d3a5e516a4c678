"""The benchmark's timings of a run in use. Each command runs in a process of its own and prints its figures."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import psutil
from scipy import sparse
from threadpoolctl import threadpool_limits

import cdrec

type Call = Callable[..., Any]
_SINGLES = 200
_ROUNDS = 5


@click.group()
def serving() -> None:
    pass


def seconds_of(calls: Sequence[Call]) -> list[float]:
    seconds = []
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return seconds


def baskets_of(run: cdrec.Run, count: int) -> tuple[list[str], list[pd.DataFrame]]:
    """Some users with target events, and each one's target items as a new user's history."""
    events = cdrec.Data(run.path / "data").events().assign(domain="target")
    users = events["user"].unique().tolist()
    own = events[events["user"].isin(users[:count])].groupby("user", sort=False)
    return users, [basket[["item", "domain"]] for _, basket in own]


def requests_of(run: cdrec.Run, count: int) -> dict[str, list[Call]]:
    """Single requests of each kind that the model takes."""
    users, baskets = baskets_of(run, count)
    kinds: dict[str, list[Call]] = {
        "known": [partial(run.recommend, user) for user in users[:count]],
        "new": [partial(run.recommend, history=basket) for basket in baskets],
        "similar": [partial(run.similar, basket["item"].iloc[0]) for basket in baskets],
    }
    for calls in kinds.values():
        try:
            calls[0]()
        except cdrec.CdrecError:
            calls.clear()
    return kinds


@serving.command()
@click.argument("device")
@click.argument("folders", type=Path, nargs=-1)
def lists(device: str, folders: tuple[Path, ...]) -> None:
    """A user's share of 512, and the 95th percentile of a known user, a new one and similar items; 0 for a refusal."""
    for folder in folders:
        run = cdrec.load(folder, device=device).warm_up()
        users = baskets_of(run, 0)[0][:512]
        click.echo(seconds_of([partial(run.recommend, users)])[0] / len(users))
        for calls in requests_of(run, _SINGLES // 2).values():
            click.echo(np.percentile(seconds_of(calls), 95) if calls else 0)


@serving.command()
@click.argument("folder", type=Path)
@click.argument("count", type=int)
def load(folder: Path, count: int) -> None:
    """Eight threads' mixed requests: the answers that differ from one thread's, and bytes held early and late."""
    run = cdrec.load(folder, device="cpu").warm_up()
    kinds = requests_of(run, _SINGLES)
    # A frame that is read again and again gathers references of its own, so each request makes a new one.
    baskets = [basket.to_dict("list") for basket in baskets_of(run, len(kinds["new"]))[1]]

    def for_visitor(basket: dict[Any, list[str]], **options: Any) -> pd.DataFrame:
        return run.recommend(history=pd.DataFrame(basket), **options)

    calls: list[Call] = [*kinds["known"], *kinds["similar"], *(partial(for_visitor, basket) for basket in baskets)]
    calls += [partial(run.recommend, f"stranger {number}") for number in range(_SINGLES // 2)]
    calls += [partial(call, k=50, exclude=call()["item"][:3].tolist()) for call in calls[::8]]

    def answer(call: Call) -> tuple[list[str], list[float]]:
        lists = call()
        return list(lists["item"].array), lists["score"].to_numpy().tolist()

    serial = list(map(answer, calls))

    def wrong_answers(picks: np.ndarray) -> int:
        return sum(answer(calls[pick]) != serial[pick] for pick in picks)

    wrong = 0
    held = []
    with ThreadPoolExecutor(8) as pool:
        for tenth in np.array_split(np.random.default_rng(0).integers(len(calls), size=count), 10):
            wrong += sum(pool.map(wrong_answers, np.array_split(tenth, 8)))
            held.append(psutil.Process().memory_info().rss)
    click.echo(f"{wrong} {held[0]} {held[-1]}")


def matrix_of(events: pd.DataFrame, users: pd.Index, items: pd.Index) -> sparse.csr_matrix:
    places = users.get_indexer(events["user"]).astype(np.int32), items.get_indexer(events["item"]).astype(np.int32)
    return sparse.csr_matrix((np.ones(len(events), np.float32), places), (len(users), len(items)))


@serving.command()
@click.argument("folder", type=Path)
def beside_implicit(folder: Path) -> None:
    """An iALS run's vectors in `implicit`: its seconds and ours for all test users, a known user and a new one."""
    from implicit.cpu.als import AlternatingLeastSquares

    run = cdrec.load(folder, device="cpu").warm_up()
    users, items = run.vectors()
    owned = matrix_of(cdrec.Data(folder / "data").events(), users.index, items.index)
    peer = AlternatingLeastSquares(users.shape[1])
    peer.user_factors, peer.item_factors = (np.array(each, order="C") for each in (users, items))
    tested = run.ranks["user"].unique()
    numbers = users.index.get_indexer(tested)
    ids, _ = baskets_of(run, 0)
    singles = users.index.get_indexer(ids[:_SINGLES])
    requests = requests_of(run, _SINGLES)

    def theirs(user: np.ndarray) -> object:
        return peer.recommend(user, owned[user])

    pairs: list[tuple[list[Call], list[Call]]] = [
        ([partial(theirs, numbers)], [partial(run.recommend, tested)]),
        ([partial(theirs, user) for user in singles], requests["known"]),
        ([partial(peer.recommend, 0, owned[user], recalculate_user=True) for user in singles], requests["new"]),
    ]
    for pair, blas_threads in zip(pairs, (None, None, 1), strict=True):  # its solver and BLAS's threads would compete
        with threadpool_limits(blas_threads, "blas"):
            rounds = [[np.median(seconds_of(calls)) for calls in pair] for _ in range(_ROUNDS)]
        click.echo(" ".join(map(str, np.median(rounds, axis=0))))


@serving.command()
@click.argument("data", type=Path)
@click.argument("kind", type=click.Choice(["ials", "bprmf"]))
def implicit_training(data: Path, kind: str) -> None:
    """`implicit` under a few settings: after each stretch of epochs, the seconds so far and validation NDCG@10."""
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.cpu.bpr import BayesianPersonalizedRanking
    from implicit.evaluation import ndcg_at_k

    dataset = cdrec.Data(data)
    events = dataset.events()
    users, items = pd.Index(events["user"].unique()), pd.Index(dataset.items()["id"])
    train, valid = (matrix_of(events[events["split"] == split], users, items) for split in ("train", "valid"))
    models = {
        "ials": [
            AlternatingLeastSquares(64, penalty, alpha, iterations=2, random_state=0)
            for alpha, penalty in ((10, 10), (30, 30), (30, 100), (100, 300))
        ],
        "bprmf": [
            BayesianPersonalizedRanking(64, rate, penalty, iterations=50, random_state=0)
            for rate, penalty in ((0.01, 0.01), (0.05, 0.01), (0.05, 0.05), (0.2, 0.03))
        ],
    }
    for model in models[kind]:
        seconds = 0.0
        for _ in range(_ROUNDS):
            with threadpool_limits(1, "blas"):  # as its manual asks
                seconds += seconds_of([partial(model.fit, train, show_progress=False)])[0]
            click.echo(f"{seconds} {ndcg_at_k(model, train, valid, show_progress=False)}")


if __name__ == "__main__":
    serving()
