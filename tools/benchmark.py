"""Time cdrec beside its peers. Run it on an idle machine, and compare only ratios from one run."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd

from cdrec.console import Command, note, print_table
from cdrec.data.dataset import MANIFEST, Dataset
from cdrec.data.prepare import Inputs, prepare
from cdrec.data.readers.events import ReadSettings, read_events
from cdrec.data.readers.products import read_metadata
from cdrec.data.synthetic import World, write_metadata, write_reviews
from cdrec.errors import CdrecError
from cdrec.runs.stored import Run
from cdrec.storage import read_json

PEERS = Path(__file__).with_name("peers.py")
# Seconds an epoch of peers that do not install beside cdrec, measured where PyG's LightGCN took STATED_PYG.
STATED_PYG = 5.9
STATED = {
    "sgl": ("SELFRec", 19.2),
    "bitgcf": ("RecBole-CDR", 48),
    "ngcf": ("RecBole", 22.9),
    "bprmf": ("RecBole", 1.5),
    "cmf": ("RecBole-CDR", 1.15),
    "conet": ("RecBole-CDR", 3.6),
}
# The peers' settings: 64 dimensions, 3 layers, 1,024 positives a step and one negative each.
LIKE_THE_PEERS = {
    "lightgcn": "--dim 64 --layers 3",
    "sgl": "--dim 64 --layers 3 --no-pretrain",
    "pgprec": "--dim 64 --layers 3 --pretrain-epochs 1",
    "bitgcf": "--dim 64 --layers 3 --train-negatives 1",
    "cmf": "--dim 64 --train-negatives 1",
    "conet": "--dim 64 --train-negatives 1",
    "ppgn": "--train-negatives 1",
    "ngcf": "--dim 64 --layers 3",
    "bprmf": "--dim 64 --train-negatives 1",
    "cdmf": "--dim 64 --train-negatives 1",
    "ncf": "--dim 64 --train-negatives 1",
    "itemknn": "",
}
SEQUENCE_MODELS = {"sasrec": "SASRec", "gru4rec": "GRU4Rec", "srgnn": "SRGNN"} | dict.fromkeys(
    ["pinet", "psjnet", "mifn", "c2dsr"], ""
)
_RECBOLE_STEPS = 5
_ROWS_A_USER, _REVIEW_WORDS = 24, 50


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_gb: float


def run_python(*arguments: object, python: Path | str = sys.executable) -> Finished:
    started = time.perf_counter()
    with subprocess.Popen([python, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise CdrecError(f"This failed: python {' '.join(map(str, arguments))}")
    return Finished(
        output, time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    )


@click.group(invoke_without_command=True, help=__doc__ + " Without a command, runs `models` on generated data.")
@click.pass_context
def benchmark(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))
    if context.invoked_subcommand is None:
        context.invoke(models)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, help="A prepared dataset.  [default: generated, with 10,000 users]")
@click.option("--device", default="cpu", show_default=True, help="cpu or cuda.")
@click.option("--epochs", default=5, show_default=True, help="Epochs of each model; the median counts.")
@click.option("--only", type=click.Choice(list(LIKE_THE_PEERS)), multiple=True, help="A model to time. Repeatable.")
@click.pass_obj
def models(scratch: Path, data: Path | None, device: str, epochs: int, only: tuple[str, ...]) -> None:
    """Training, through `cdrec train`, beside PyG's LightGCN."""
    if importlib.util.find_spec("torch_geometric") is None:
        raise click.ClickException('The benchmark needs PyG: pip install -e ".[benchmark]"')
    if data is None:
        world, data = World(users=10_000, items=60_000), scratch / "data"
        prepare(Inputs(*world.events(), links=[world.links()]), name="generated data").save(data)
    name = Dataset.load(data).name
    pyg_step = float(run_python("-W", "ignore", PEERS, "pyg", data, device, epochs).output)
    peer_steps = {
        model: (f"{peer}, stated", pyg_step * seconds / STATED_PYG)
        for model, (peer, seconds) in STATED.items()
        if device == "cpu"
    }
    peer_steps["lightgcn"] = ("PyG", pyg_step)
    rows = []
    for model in only or LIKE_THE_PEERS:
        options = (
            f"{LIKE_THE_PEERS[model]} --batch-size 1024 --epochs {epochs} --device {device} --valid-users 500".split()
        )
        finished = run_python("-m", "cdrec", "train", model, "--data", data, "--out", scratch / model, *options)
        metrics = Run.load(scratch / model).metrics
        step = metrics["seconds_per_epoch"] / metrics.get("steps_per_epoch", 1)
        if model == "sgl":
            peer_steps["pgprec"] = ("our SGL", step)
        peer, peer_step = peer_steps.get(model, ("", None))
        against = [f"{1000 * peer_step:.1f}", f"{peer_step / step:.1f}x"] if peer_step else ["", ""]
        rows.append(
            [
                model,
                peer,
                f"{metrics['seconds_per_epoch']:.2f}",
                f"{1000 * step:.1f}",
                *against,
                f"{finished.seconds:.1f}",
                f"{finished.peak_gb:.2f}",
            ]
        )
    header = [
        "model",
        "peer",
        "s an epoch",
        "ms a step",
        "peer's ms",
        "speed-up",
        f"s for {epochs} epochs and test",
        "peak GB",
    ]
    print_table(f"Training on {name}, {device}, {os.cpu_count()} cores", header, rows, text_columns=2)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, required=True, help="A dataset prepared with --split next-item or windows.")
@click.option("--recbole", type=Path, help="The Python of an environment with RecBole; see docs/speed.md.")
@click.option("--device", default="cpu", show_default=True, help="cpu or cuda. RecBole runs on the CPU.")
@click.option("--epochs", default=2, show_default=True, help="Epochs of each model; the median counts.")
@click.option("--only", type=click.Choice(list(SEQUENCE_MODELS)), multiple=True, help="A model to time. Repeatable.")
@click.option("--options", default="--dim 64 --max-length 50", show_default=True, help="Options of every model.")
@click.pass_obj
def sequences(
    scratch: Path, data: Path, recbole: Path | None, device: str, epochs: int, only: tuple[str, ...], options: str
) -> None:
    """Sequence models, through `cdrec train`, beside RecBole's."""
    dataset, rows = Dataset.load(data), []
    events = pd.concat(
        frame.assign(item=domain + frame["item"].astype("str")) for domain, frame in dataset.events.items()
    )
    (scratch / "events").mkdir()
    columns = ["user_id:token", "item_id:token", "timestamp:float"]
    events[["user", "item", "order"]].to_csv(scratch / "events" / "events.inter", sep="\t", header=columns, index=False)
    for model in only or SEQUENCE_MODELS:
        arguments = f"{options} --epochs {epochs} --device {device} --valid-users 500".split()
        finished = run_python("-m", "cdrec", "train", model, "--data", data, "--out", scratch / model, *arguments)
        metrics, against = Run.load(scratch / model).metrics, ["", ""]
        seconds = metrics["seconds_per_epoch"]
        if recbole and (peer := SEQUENCE_MODELS[model]):
            script = PEERS.with_name("recbole_peer.py")
            theirs = float(run_python("-W", "ignore", script, peer, scratch, _RECBOLE_STEPS, python=recbole).output)
            against = [f"{theirs:.0f}", f"{theirs / seconds:.1f}x"]
        step = f"{1000 * seconds / metrics['steps_per_epoch']:.0f}"
        rows.append([model, f"{seconds:.1f}", step, *against, f"{finished.peak_gb:.2f}"])
    header = ["model", "s an epoch", "ms a step", "RecBole's s", "speed-up", "peak GB"]
    print_table(f"Training on {dataset.name}, {device}, {os.cpu_count()} cores", header, rows)


@benchmark.command(cls=Command)
@click.option("--reviews", default=750_000, show_default=True, help="Rows of the generated review file.")
@click.pass_obj
def reading(scratch: Path, reviews: int) -> None:
    """Gzipped 2014 reviews and metadata, beside the usual Python loops."""
    world = World(users=reviews // 18, items=reviews // 10)
    review_file, metadata_file, links = scratch / "reviews.json.gz", scratch / "meta.json.gz", world.links(each=60)
    write_reviews(world.events()[0], review_file, _REVIEW_WORDS)
    write_metadata(links, metadata_file)
    wanted = set(links["item"].unique()[::10])
    rows = []
    for kind, file, read in (
        ("reviews", review_file, lambda: read_events(review_file, ReadSettings(), optional=("time", "text"))),
        ("metadata", metadata_file, lambda: read_metadata(metadata_file, wanted)),
    ):
        peer, started = float(run_python(PEERS, kind, file).output), time.perf_counter()
        read()
        ours = time.perf_counter() - started
        rows.append([kind, f"{file.stat().st_size / 1e6:.0f}", f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x"])
    header = ["file", "gzipped MB", "seconds", "peer's seconds", "speed-up"]
    print_table("Reading; a tenth of the metadata's items are wanted", header, rows)


@benchmark.command(cls=Command)
@click.option(
    "--reviews", type=int, multiple=True, default=[2_000_000, 20_000_000], show_default=True, help="Repeatable."
)
@click.pass_obj
def scale(scratch: Path, reviews: tuple[int, ...]) -> None:
    """`cdrec prepare` and `audit` on generated review files of growing size."""
    rows = []
    for index, count in enumerate(reviews):
        note(f"Generating about {count:,} reviews")
        source, target, data = scratch / "source.json.gz", scratch / "target.json.gz", scratch / f"data-{index}"
        # In a process of its own: a child's peak memory starts from its parent's.
        run_python(__file__, "generate", count, source, target)
        os.sync()  # or the disk would still be writing them while they are read
        prepared = run_python("-m", "cdrec", "prepare", "--source", source, "--target", target, "--out", data)
        audited = run_python("-m", "cdrec", "audit", data)
        read = sum(read_json(data / MANIFEST)["rows_read"].values())
        figures = (prepared.seconds, prepared.seconds / read * 1e6, prepared.peak_gb, audited.seconds, audited.peak_gb)
        rows.append([read, *(f"{figure:.2f}" for figure in figures)])
    print_table(
        "Preparing", ["reviews", "seconds", "s a million", "peak GB", "audit seconds", "audit peak GB"], rows, 0
    )


@benchmark.command(hidden=True)
@click.argument("reviews", type=int)
@click.argument("files", type=Path, nargs=2)
def generate(reviews: int, files: tuple[Path, Path]) -> None:
    for events, path in zip(World(users=reviews // _ROWS_A_USER, items=reviews // 40).events(), files, strict=True):
        write_reviews(events, path, _REVIEW_WORDS)


if __name__ == "__main__":
    benchmark()
