"""What the benchmark compares cdrec with. Each runs in a process of its own and prints its seconds."""

import ast
import gzip
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS
from cdrec.data.sequences import Sequences
from cdrec.data.split import Split
from cdrec.runs.loading import load_model
from cdrec.runs.stored import Run


@click.group()
def peers() -> None:
    pass


@peers.command()
@click.argument("data", type=Path)
@click.argument("device")
@click.argument("epochs", type=int)
def pyg(data: Path, device: str, epochs: int) -> None:
    """PyG's LightGCN at its fastest: a CSR adjacency that is normalised once. Prints the median seconds a step."""
    import torch

    # PyG scripts a class on import, which its LightGCN does not use. torch no longer has TorchScript.
    vars(torch.jit).setdefault("script", lambda scripted: scripted)
    from torch_geometric.nn import LightGCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import to_torch_csr_tensor

    rows = Dataset.load(data).interactions("target", Split.TRAIN)
    nodes = rows.n_users + rows.n_items
    pairs = torch.stack([torch.from_numpy(rows.user), torch.from_numpy(rows.item) + rows.n_users]).to(device)
    edges, weights = gcn_norm(torch.cat([pairs, pairs.flip(0)], dim=1), num_nodes=nodes, add_self_loops=False)
    adjacency = to_torch_csr_tensor(edges, weights, nodes)
    model = LightGCN(nodes, 64, 3, normalize=False).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    seconds = []
    for _ in range(epochs):
        started = time.perf_counter()
        batches = pairs[:, torch.randperm(len(rows))].split(1024, dim=1)
        for positives in batches:
            negatives = torch.stack([positives[0], torch.randint_like(positives[1], rows.n_users, nodes)])
            labelled = torch.cat([positives, negatives], dim=1)
            loss = model.recommendation_loss(*model(adjacency, labelled).chunk(2), node_id=labelled.unique())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # waits for a GPU
        seconds.append((time.perf_counter() - started) / len(batches))
    click.echo(statistics.median(seconds))


def median_seconds(work: Callable[[], object], times: int, device: str = "cpu") -> float:
    import torch

    seconds = []
    for _ in range(1 + times):
        started = time.perf_counter()
        work()
        if device != "cpu":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


@peers.command()
@click.argument("data", type=Path)
@click.argument("device")
def floor(data: Path, device: str) -> None:
    """A bare sparse product of 64 columns on each domain's graph, then fused Adam for one weight."""
    import torch

    from cdrec.graph.interactions import InteractionGraph
    from cdrec.training.device import tune_allocators

    tune_allocators()
    history = Dataset.load(data).history(Split.TRAIN)
    for domain in DOMAINS:
        graph = InteractionGraph(history[domain], torch.device(device))
        table = torch.randn(graph.n_nodes, 64, device=device)
        click.echo(median_seconds(partial(graph.adjacency.sum, table), 50, device))
    table.requires_grad_().grad = torch.randn_like(table)
    click.echo(median_seconds(torch.optim.Adam([table], fused=True).step, 50, device) / table.numel())


@peers.command()
@click.argument("run", type=Path)
@click.argument("data", type=Path)
@click.argument("device")
def ranking(run: Path, data: Path, device: str) -> None:
    """Our own full ranking of all test cases of `data`, without its lists and sampled negatives."""
    from cdrec.evaluation.cases import Cases
    from cdrec.evaluation.ranking import Scorers, rank_cases
    from cdrec.graph.backend import load_dgl

    loaded = load_model(Run.load(run), device=device)
    load_dgl()  # an import is no part of ranking, here or for the peer
    cases = Cases.of(Dataset.load(data), "target", Split.TEST)
    started = time.perf_counter()
    rank_cases(Scorers(loaded.model, cases.input)["target"], cases, loaded.device)
    click.echo(time.perf_counter() - started)


@peers.command()
@click.argument("run", type=Path)
def plain(run: Path) -> None:
    """A step of the tests' plain version of a run's model, on the CPU."""
    import torch

    from cdrec.training.sampling import TwoDomainSampler, UserPairSampler

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    versions = importlib.import_module("plain_models")
    stored = Run.load(run)
    loaded = load_model(stored, device="cpu")
    model = loaded.model
    dataset = loaded.dataset
    cpu = loaded.device
    history = dataset.history(Split.TRAIN)
    name = stored.config["model"]
    settings = stored.config["settings"]
    if name == "unicdr":
        loss = partial(versions.unicdr_loss, model)
    else:
        loss = {"ppgn": versions.PlainPPGN, "disencdr": versions.PlainDisenCDR}[name](model, history).loss
    sampler = (UserPairSampler if name == "ppgn" else TwoDomainSampler)(history, settings["train_negatives"])
    batches = iter(sampler(np.random.default_rng(0), settings["batch_size"], cpu))
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss(next(batches)).backward()
        optimizer.step()

    click.echo(median_seconds(step, 5))


@peers.command()
@click.argument("run", type=Path)
def plain_flows(run: Path) -> None:
    """The tests' plain two flows of pi-Net, PSJNet or MIFN, prefix by prefix: a lower bound on their epoch."""
    import torch

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    flows = importlib.import_module("plain_sequences").plain_flows
    loaded = load_model(Run.load(run), device="cpu")
    model = loaded.model
    dataset = loaded.dataset
    sequences = Sequences.of(dataset.history(Split.TRAIN))
    started = time.perf_counter()
    rows = [row.tolist() for row in np.split(sequences.item, sequences.end)[:3]]
    prefixes = [row[:end] for row in rows for end in range(1, len(row))]
    for prefix in prefixes:
        torch.cat([each for part in flows(model, prefix) for each in part]).sum().backward()
    click.echo((time.perf_counter() - started) / len(prefixes) * (sequences.length - 1).sum())


@peers.command()
@click.argument("file", type=Path)
def reviews(file: Path) -> None:
    """`json.loads` of every line, into pandas."""
    started = time.perf_counter()
    with gzip.open(file) as lines:
        pd.DataFrame([json.loads(line) for line in lines])
    click.echo(time.perf_counter() - started)


@peers.command()
@click.argument("file", type=Path)
def metadata(file: Path) -> None:
    """`ast.literal_eval` of every line."""
    started = time.perf_counter()
    with gzip.open(file, "rt") as lines:
        for line in lines:
            ast.literal_eval(line)
    click.echo(time.perf_counter() - started)


if __name__ == "__main__":
    peers()
