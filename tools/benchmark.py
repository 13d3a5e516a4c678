"""Time cdrec beside its peers. Run it on an idle machine, and compare only ratios from one run."""

import importlib.util
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from benchmark_commands import commands, million
from benchmark_reading import containers, reading, scale
from timing import TOOLS, WORKLOADS, generated_logs, peer, run_python, train

from cdrec.cli.terminal import Command, note, print_table
from cdrec.data.dataset import Dataset
from cdrec.data.manifest import MANIFEST
from cdrec.runs.recipe import shipped_recipes
from cdrec.storage import WEIGHTS, read_json, read_table

# Seconds of peers that do not install beside cdrec, measured on data of STATED_STEPS steps an epoch, on a machine where
# an epoch of PyG's LightGCN took STATED_PYG.
STATED_PYG = 5.9
STATED_STEPS = 86
STATED_EPOCHS = {
    "sgl": ("SELFRec", 19.2),
    "xsimgcl": ("SELFRec", 9.1),
    "bitgcf": ("RecBole-CDR", 48),
    "ngcf": ("RecBole", 22.9),
    "bprmf": ("RecBole", 1.5),
    "cmf": ("RecBole-CDR", 1.15),
    "conet": ("RecBole-CDR", 3.6),
}
STATED_RANKINGS = {"lightgcn": 0.89, "conet": 130}  # RecBole-CDR's; its CoNet had not finished by then
# The peers' settings: 64 dimensions, 3 layers, 1,024 positives a step and one negative each.
LIKE_THE_PEERS = {
    "lightgcn": "",
    "sgl": "--no-pretrain",
    "pgprec": "--no-pretrain --hard-prompts 5 --prompt-ranking dot",
    "xsimgcl": "",
    "ngcf": "",
    "bitgcf": "--train-negatives 1",
    "ppgn": "--train-negatives 1",
    "disencdr": "--train-negatives 1 --warm-up 0",
    "unicdr": "",
    "bprmf": "--train-negatives 1",
    "cmf": "--train-negatives 1",
    "conet": "--dim 64 --train-negatives 1",
}
PLAIN_VERSIONS = ("ppgn", "disencdr", "unicdr")
# Sparse products over the whole source and target graph in a step, as the equations have them.
PRODUCTS = (
    dict.fromkeys(["lightgcn", "xsimgcl", "ngcf"], (0, 6))
    | dict.fromkeys(["sgl", "pgprec"], (0, 18))
    | {"bitgcf": (6, 6), "ppgn": (6, 6), "disencdr": (16, 16)}
)
SEQUENCE_MODELS = {"sasrec": "SASRec", "gru4rec": "GRU4Rec", "srgnn": "SRGNN"} | dict.fromkeys(
    ["pinet", "psjnet", "mifn", "c2dsr", "abxi"], ""
)
IN_ORDER = [*SEQUENCE_MODELS, "unisrec"]
_PAPERS_PGPREC = "--pretrain-loss contrast --hard-prompts 5 --prompt-ranking dot"
AT_ANY_SIZE = {"fusion": "--cases 1000", "disencdr": "--warm-up 0", "pgprec": _PAPERS_PGPREC} | dict.fromkeys(
    IN_ORDER, "--sampled-softmax 1024"
)
# Two need descriptions, and EASE's fitting is quadratic. --only still takes them.
ON_ANY_DATA = [name for name in shipped_recipes() if name not in ("content", "unisrec", "ease")]
serving = partial(peer, script="serving.py")
_NEARLY = 0.98
_RECBOLE_STEPS = 5
_TESTED_USERS = 250
device_option = click.option("--device", default="cpu", show_default=True, help="cpu or cuda.")


@click.group(help=__doc__, commands=[commands, containers, million, reading, scale])
@click.pass_context
def benchmark(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


def generate(scratch: Path, size: str, described: bool = False) -> tuple[Path, list[list[str]]]:
    """A dataset, and the table row of the `cdrec prepare` that made it."""
    data = scratch / f"generated {size}"
    inputs = generated_logs(scratch, size)
    if described:
        run_python(WORKLOADS, "titles", size.split(",")[1], titles := scratch / "titles.parquet")
        inputs += ["--meta", titles]
    done = run_python("-m", "cdrec", "prepare", *inputs, "--name", size, "--out", data)
    return data, [["prepare", "", "", f"{done.seconds:.2f}", f"{done.peak_gb:.2f}"]]


def sampled(scratch: Path, data: Path) -> tuple[Path, Path]:
    copies = scratch / "sample", scratch / "sample with times"
    for folder in copies:
        shutil.rmtree(folder, ignore_errors=True)
    run_python(WORKLOADS, "sample", data, _TESTED_USERS, *copies)
    return copies


@benchmark.command(cls=Command)
@click.option("--data", type=Path, help="A prepared dataset.  [default: generated, of cloth_sport's size]")
@device_option
@click.option("--epochs", default=3, show_default=True, help="Epochs of each model; the median counts.")
@click.option("--steps", type=int, help="Time only this many steps of an epoch.")
@click.option("--only", type=click.Choice(list(LIKE_THE_PEERS)), multiple=True, help="A model to time. Repeatable.")
@click.pass_obj
def models(
    scratch: Path, data: Path | None, device: str, epochs: int, steps: int | None, only: tuple[str, ...]
) -> None:
    """Training and ranking beside the peers, and beside the floor of bare sparse products and Adam."""
    if importlib.util.find_spec("torch_geometric") is None:
        raise click.ClickException('The benchmark needs PyG: pip install -e ".[benchmark]"')
    data = data or generate(scratch, "9928,39008,95369")[0]
    (few_cases, _) = sampled(scratch, data)
    on_cpu = device == "cpu"
    (pyg_step,) = peer("pyg", data, device, epochs)
    (*products, adam) = peer("floor", data, device)
    peers = {"lightgcn": ("PyG", pyg_step)} | {
        model: (f"{name}, stated", pyg_step * seconds / STATED_PYG)
        for model, (name, seconds) in STATED_EPOCHS.items()
        if on_cpu
    }
    rows = []
    rankings = []
    torch_steps = {}
    for model in only or LIKE_THE_PEERS:
        options = f"{LIKE_THE_PEERS[model]} --batch-size 1024 --epochs {epochs} --device {device}"
        metrics, _ = train(model, few_cases, scratch / model, options, steps)
        step = metrics["seconds_per_epoch"] / metrics["steps_per_epoch"]
        if model == "sgl":
            peers["pgprec"] = ("our SGL", step)
        if model in PLAIN_VERSIONS and on_cpu:
            peers[model] = ("plain torch", peer("plain", scratch / model)[0])
        name, theirs = peers.get(model, ("", 0))
        floor = sum(count * each for count, each in zip(PRODUCTS.get(model, ()), products, strict=False))
        by_torch = ["", ""]
        if model in PRODUCTS and on_cpu:
            again, _ = train(model, few_cases, scratch / f"{model} by torch", f"{options} --kernel torch", steps)
            torch_steps[model] = quicker = again["seconds_per_epoch"] / again["steps_per_epoch"]
            rival = torch_steps.get("sgl", 0) if model == "pgprec" else theirs
            by_torch = [f"{1000 * quicker:.1f}", f"{rival / quicker:.1f}x" if rival else ""]
        rows.append(
            [
                *(model, name, f"{metrics['seconds_per_epoch']:.2f}", f"{1000 * step:.1f}"),
                *([f"{1000 * theirs:.1f}", f"{theirs / step:.1f}x"] if theirs else ["", ""]),
                f"{step / (floor + adam * metrics['parameters']['tuned']):.1f}x" if floor else "",
                *by_torch,
            ]
        )
        if model in STATED_RANKINGS:
            (ours,) = peer("ranking", scratch / model, data, device)
            theirs = STATED_RANKINGS[model] * pyg_step * STATED_STEPS / STATED_PYG
            rankings.append(
                [model, f"{ours:.2f}", *([f"{theirs:.2f}", f"{theirs / ours:.1f}x"] if on_cpu else ["", ""])]
            )
    where = f"{read_json(data / MANIFEST)['name']}, {device}, {os.cpu_count()} cores"
    header = ["model", "peer", "s an epoch", "ms a step", "peer's ms", "speed-up", "of the floor"]
    header += ["ms, --kernel torch", "speed-up"]
    print_table(f"Training on {where}", header, rows, text_columns=2)
    print_table(f"Full ranking on {where}", ["model", "seconds", "RecBole-CDR, stated", "speed-up"], rankings)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, multiple=True, help="A prepared dataset. Repeatable.")
@click.option("--generate", "generated", metavar="USERS,ITEMS,ROWS", multiple=True, help="Of each domain. Repeatable.")
@device_option
@click.option("--steps", default=8, show_default=True, help="Time this many steps of an epoch; 0 takes them all.")
@click.option(
    "--epochs",
    default=1,
    show_default=True,
    help="Of each stage. From the second on, the best weights take memory too.",
)
@click.option("--only", type=click.Choice(list(shipped_recipes())), multiple=True, help="A model to time. Repeatable.")
@click.pass_obj
def sizes(
    scratch: Path,
    data: tuple[Path, ...],
    generated: tuple[str, ...],
    device: str,
    steps: int,
    epochs: int,
    only: tuple[str, ...],
) -> None:
    """Every model, and the other commands, on each dataset.

    Models have their defaults, except that fusion holds out 1,000 rows, DisenCDR skips its warm-up, and sequence models
    sample 1,024 items for their softmax. Only 250 users keep their validation and test cases.
    """
    if not data and not generated:
        raise click.UsageError("Give --data or --generate.")
    for each in (*data, *generated):
        folder, rows = (each, []) if isinstance(each, Path) else generate(scratch, str(each), described=True)
        chosen = only or (ON_ANY_DATA if isinstance(each, Path) else list(shipped_recipes()))
        copies = sampled(scratch, folder)
        runs = Path(tempfile.mkdtemp(dir=scratch))
        for model in chosen:
            options = f"{AT_ANY_SIZE.get(model, '')} --epochs {epochs} --device {device}"
            metrics, done = train(model, copies[model in IN_ORDER], runs / model, options, steps)
            epoch = sum(stage["seconds_per_epoch"] for stage in metrics["stages"].values())
            figures = epoch, 1000 * metrics["test_seconds"] / _TESTED_USERS, *done[1:]
            rows.append([model, *(f"{figure:.2f}" if figure else "" for figure in figures)])
            note(" ".join(map(str, rows[-1])))
            (runs / model / WEIGHTS).unlink()
        alike = [runs / model for model in chosen if model not in IN_ORDER]
        others: dict[str, list[object]] = {"start-up": ["--help"]}
        if len(alike) > 1:
            others["compare"] = ["compare", *alike, "--reference", alike[0], "--out", runs / "report"]
        for name, arguments in others.items():
            done = run_python("-m", "cdrec", *arguments)
            rows.append([name, "", "", f"{done.seconds:.2f}", f"{done.peak_gb:.2f}"])
        header = ["", "s an epoch of all stages", "ms a test user", "s of the cut command", "peak GB"]
        print_table(f"{read_json(folder / MANIFEST)['name']}, {device}, {os.cpu_count()} cores", header, rows)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, required=True, help="A prepared dataset.")
@device_option
@click.option("--only", type=click.Choice(list(shipped_recipes())), multiple=True, help="A model to time. Repeatable.")
@click.pass_obj
def whole(scratch: Path, data: Path, device: str, only: tuple[str, ...]) -> None:
    """Whole runs at the defaults: the time to the best validation score, and the share that validation takes."""
    rows = []
    for model in only or [name for name in ON_ANY_DATA if name not in SEQUENCE_MODELS]:
        metrics, done = train(model, data, scratch / model, f"--device {device}", None)
        stages = list(metrics["stages"].values())
        to_best = ""
        share = ""
        if stages and model != "fusion":  # whose time goes into its examples
            seconds = sum(stage["seconds"] for stage in stages)
            training = sum(epoch["seconds"] for epoch in read_json(scratch / model / "history.json")["epochs"])
            to_best = f"{seconds - stages[-1]['seconds'] + stages[-1]['seconds_to_best']:.1f}"
            share = f"{(seconds - training) / done.seconds:.0%}"
        figures = f"{done.seconds:.1f}", f"{done.peak_gb:.2f}", f"{metrics['valid']['ndcg@10']:.4f}"
        rows.append([model, to_best, share, *figures])
    header = ["model", "s to the best", "in early stopping", "s in all", "peak GB", "validation NDCG@10"]
    print_table(f"{read_json(data / MANIFEST)['name']}, {device}, {os.cpu_count()} cores", header, rows)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, multiple=True, help="A prepared dataset. Repeatable.")
@click.option("--generate", "generated", metavar="USERS,ITEMS,ROWS", multiple=True, help="Of each domain. Repeatable.")
@device_option
@click.option("--only", type=click.Choice(list(shipped_recipes())), multiple=True, help="A model to time. Repeatable.")
@click.option("--keep", type=Path, help="A folder for the runs, in which they are found again.")
@click.pass_obj
def lists(
    scratch: Path,
    data: tuple[Path, ...],
    generated: tuple[str, ...],
    device: str,
    only: tuple[str, ...],
    keep: Path | None,
) -> None:
    """Every model's lists, from Python and from the command line, after one step of training."""
    for each in (*data, *generated):
        name = Path(str(each)).name
        runs = {model: (keep or scratch) / f"{name} runs" / model for model in only or ON_ANY_DATA}
        if lacking := [model for model, run in runs.items() if not run.exists()]:
            copies = sampled(scratch, each if isinstance(each, Path) else generate(scratch, str(each))[0])
        for model in lacking:
            options = f"{AT_ANY_SIZE.get(model, '')} --epochs 1 --valid-users 50 --device {device}"
            train(model, copies[model in IN_ORDER], runs[model], options, 1)
        rows = []
        for (model, run), seconds in zip(
            runs.items(), np.reshape(serving("lists", device, *runs.values()), (len(runs), -1)), strict=True
        ):
            user = read_table(run / "ranks.parquet")["user"][0]
            command = run_python("-m", "cdrec", "recommend", run, "--user", user, "--device", device)
            rows.append([model, *(f"{1000 * x:.2f}" if x else "" for x in seconds), f"{command.seconds:.1f}"])
        header = ["model", "ms a user of many", "known user", "new user", "similar items", "s of the command"]
        print_table(f"Lists on {name}, {device}; single ones in ms at the 95th percentile", header, rows)


def to_the_same_score(model: str, theirs: list[float], run: Path) -> dict[str, list[float]]:
    """A peer's seconds and a run's to the validation score that both reach. `theirs` alternates seconds and scores."""
    epochs = pd.DataFrame(read_json(run / "history.json")["epochs"])
    curves = np.reshape(theirs, (-1, 2)), np.stack([epochs["seconds"].cumsum(), epochs["valid"]], axis=1)
    goal = _NEARLY * min(curve[:, 1].max() for curve in curves)
    bests = " and ".join(f"{curve[:, 1].max():.4f}" for curve in curves)
    seconds = [curve[curve[:, 1] >= goal, 0].min() for curve in curves]
    return {f"{model} to NDCG@10 {goal:.4f}; the bests are {bests}": seconds}


@benchmark.command(cls=Command)
@click.option("--data", type=Path, required=True, help="A dataset prepared with --split next-item.")
@click.option("--python", type=Path, required=True, help="That of an environment with RecTools; see docs/speed.md.")
@click.option("--epochs", default=8, show_default=True, help="The most that either trains.")
@click.pass_obj
def rectools(scratch: Path, data: Path, python: Path, epochs: int) -> None:
    """SASRec beside RecTools', to the validation score that both reach."""
    dataset = Dataset.load(data)
    events = pd.concat(
        frame.assign(domain=domain, item=2 * frame["item"] + (domain == "target"))
        for domain, frame in dataset.events.items()
    )
    events[["user", "item", "order", "domain", "split"]].to_csv(file := scratch / "events.csv", index=False)
    output = run_python("-W", "ignore", TOOLS / "rectools_peer.py", file, epochs, python=python).output
    curve = list(map(float, output.split()))
    times: dict[str, list[float]] = {}
    for name, loss in (("Full softmax", ""), ("1,024 negatives", "--sampled-softmax 1024")):
        options = f"{loss} --device cpu --epochs {epochs} --valid-users 1000000"
        metrics, _ = train("sasrec", data, scratch / name, options, None)
        times[f"{name}, an epoch"] = [curve[-2] / epochs, metrics["seconds_per_epoch"]]
        times |= to_the_same_score(name, curve, scratch / name)
    rows = [[name, f"{theirs:.1f}", f"{own:.1f}", f"{theirs / own:.1f}x"] for name, (theirs, own) in times.items()]
    print_table(f"Beside RecTools on {dataset.name}", ["", "its seconds", "ours", "speed-up"], rows)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, help="A prepared dataset.  [default: generated, of cloth_sport's size]")
@click.pass_obj
def implicit(scratch: Path, data: Path | None) -> None:
    """Lists from the same vectors beside `implicit`, and the time to the validation score that both reach."""
    if importlib.util.find_spec("implicit") is None:
        raise click.ClickException('The benchmark needs implicit: pip install -e ".[benchmark]"')
    data = data or generate(scratch, "9928,39008,95369")[0]
    times: dict[str, list[float]] = {}
    for model in ("ials", "bprmf"):
        train(model, data, scratch / model, "--device cpu --valid-users 1000000", None)
        times |= to_the_same_score(model, serving("implicit-training", data, model), scratch / model)
    pairs = np.reshape(serving("beside-implicit", scratch / "ials"), (-1, 2)).tolist()
    times |= dict(zip(("All test users", "One known user", "One new user"), pairs, strict=True))
    rows = [
        [name, f"{1000 * theirs:.2f}", f"{1000 * own:.2f}", f"{theirs / own:.1f}x"]
        for name, (theirs, own) in times.items()
    ]
    print_table(f"Beside implicit on {read_json(data / MANIFEST)['name']}", ["", "its ms", "our ms", "speed-up"], rows)


@benchmark.command(cls=Command)
@click.argument("run", type=Path)
@click.option("--requests", default=100_000, show_default=True)
def load(run: Path, requests: int) -> None:
    """Eight threads' mixed requests to a run: whether they get one thread's answers, and whether memory stays flat."""
    wrong, early, late = serving("load", run, requests)
    header = ["requests", "wrong answers", "MB after a tenth", "MB at the end"]
    print_table(f"{run} under load", header, [[requests, int(wrong), round(early / 1e6), round(late / 1e6)]], 0)


@benchmark.command(cls=Command)
@click.option("--data", type=Path, required=True, help="A dataset prepared with --split next-item or windows.")
@click.option("--recbole", type=Path, help="The Python of an environment with RecBole; see docs/speed.md.")
@click.option("--device", default="cpu", show_default=True, help="cpu or cuda. RecBole runs on the CPU.")
@click.option("--epochs", default=2, show_default=True, help="Epochs of each model; the median counts.")
@click.option("--only", type=click.Choice(list(SEQUENCE_MODELS)), multiple=True, help="A model to time. Repeatable.")
@click.option("--options", default="--dim 64 --max-length 50", show_default=True, help="Options of every model.")
@click.pass_obj
def sequences(
    scratch: Path,
    data: Path,
    recbole: Path | None,
    device: str,
    epochs: int,
    only: tuple[str, ...],
    options: str,
) -> None:
    """Sequence models, through `cdrec train`, beside RecBole's."""
    dataset = Dataset.load(data)
    rows = []
    events = pd.concat(
        frame.assign(item=domain + frame["item"].astype("str")) for domain, frame in dataset.events.items()
    )
    (scratch / "events").mkdir()
    columns = ["user_id:token", "item_id:token", "timestamp:float"]
    events[["user", "item", "order"]].to_csv(scratch / "events" / "events.inter", sep="\t", header=columns, index=False)
    for model in only or SEQUENCE_MODELS:
        arguments = f"{options} --epochs {epochs} --device {device} --valid-users 500"
        metrics, finished = train(model, data, scratch / model, arguments, None)
        seconds = metrics["seconds_per_epoch"]
        name = ""
        theirs = 0.0
        if recbole and SEQUENCE_MODELS[model]:
            script = ("-W", "ignore", TOOLS / "recbole_peer.py", SEQUENCE_MODELS[model], scratch, _RECBOLE_STEPS)
            name = "RecBole"
            theirs = float(run_python(*script, python=recbole).output)
        elif model in ("pinet", "psjnet", "mifn"):
            name = "plain torch"
            (theirs,) = peer("plain-flows", scratch / model)
        against = [name, f"{theirs:.0f}", f"{theirs / seconds:.1f}x"] if theirs else [""] * 3
        step = f"{1000 * seconds / metrics['steps_per_epoch']:.0f}"
        rows.append([model, f"{seconds:.1f}", step, *against, f"{finished.peak_gb:.2f}"])
    header = ["model", "s an epoch", "ms a step", "peer", "peer's s", "speed-up", "peak GB"]
    print_table(f"Training on {dataset.name}, {device}, {os.cpu_count()} cores", header, rows)


if __name__ == "__main__":
    benchmark()
