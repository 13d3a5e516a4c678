"""What the benchmark compares cdrec with. Each runs in a process of its own and prints its seconds."""

import ast
import gzip
import json
import statistics
import time
from pathlib import Path

import click
import pandas as pd

from cdrec.data.dataset import Dataset, Split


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
    from torch_geometric.nn import LightGCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import to_torch_csr_tensor

    rows = Dataset.load(data).interactions("target", Split.TRAIN)
    nodes = rows.n_users + rows.n_items
    pairs = torch.stack([torch.from_numpy(rows.user), torch.from_numpy(rows.item) + rows.n_users]).to(device)
    edges, weights = gcn_norm(torch.cat([pairs, pairs.flip(0)], dim=1), num_nodes=nodes, add_self_loops=False)
    adjacency = to_torch_csr_tensor(edges, weights, nodes)
    model = LightGCN(nodes, 64, 3, normalize=False).to(device)
    optimizer, seconds = torch.optim.Adam(model.parameters(), fused=True), []
    for _ in range(epochs):
        started, batches = time.perf_counter(), pairs[:, torch.randperm(len(rows))].split(1024, dim=1)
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
