"""The benchmark's timings of reading and preparing files."""

import os
import time
from pathlib import Path

import click
from containers import CONTAINERS, random_log
from timing import WORKLOADS, peer, run_python
from workloads import REVIEW_WORDS

from cdrec.cli.terminal import Command, note, print_table
from cdrec.data.manifest import MANIFEST
from cdrec.data.readers.events import ReadSettings, read_events
from cdrec.data.readers.products import read_metadata
from cdrec.data.synthetic import World, write_metadata, write_reviews
from cdrec.storage import read_json


@click.command(cls=Command)
@click.option("--reviews", default=750_000, show_default=True, help="Rows of the generated review file.")
@click.pass_obj
def reading(scratch: Path, reviews: int) -> None:
    """Gzipped 2014 reviews and metadata, beside the usual Python loops."""
    world = World(users=reviews // 18, items=reviews // 10)
    review_file = scratch / "reviews.json.gz"
    metadata_file = scratch / "meta.json.gz"
    links = world.links(each=60)
    write_reviews(world.events()[0], review_file, REVIEW_WORDS)
    write_metadata(links, metadata_file)
    wanted = set(links["item"].unique()[::10])
    rows = []
    for kind, file, read in (
        ("reviews", review_file, lambda: read_events(review_file, ReadSettings(), optional=("time", "text"))),
        ("metadata", metadata_file, lambda: read_metadata(metadata_file, wanted)),
    ):
        (theirs,) = peer(kind, file)
        started = time.perf_counter()
        read()
        ours = time.perf_counter() - started
        rows.append([kind, f"{file.stat().st_size / 1e6:.0f}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    header = ["file", "gzipped MB", "seconds", "peer's seconds", "speed-up"]
    print_table("Reading; a tenth of the metadata's items are wanted", header, rows)


@click.command(cls=Command)
@click.option("--rows", "sizes", type=int, multiple=True, default=[100_000, 1_000_000], show_default=True)
@click.pass_obj
def containers(scratch: Path, sizes: tuple[int, ...]) -> None:
    """A log in each container, beside pandas reading it with its ids as categories. Needs openpyxl."""
    rows = []
    for name, container in CONTAINERS.items():
        row = [name]
        for size in sizes:
            container.write(random_log(size), file := scratch / f"{size}-{name}")
            started = time.perf_counter()
            read_events(file, ReadSettings(), optional=("time",))
            between = time.perf_counter()
            container.read_with_pandas(file)[["user", "item"]].astype("str").astype("category")
            row += [f"{between - started:.2f}", f"{time.perf_counter() - between:.2f}"]
        rows.append(row)
    print_table("Seconds to read", ["", *(each for size in sizes for each in (f"{size:,} rows", "pandas"))], rows)


@click.command(cls=Command)
@click.option(
    "--reviews", type=int, multiple=True, default=[2_000_000, 20_000_000], show_default=True, help="Repeatable."
)
@click.pass_obj
def scale(scratch: Path, reviews: tuple[int, ...]) -> None:
    """`cdrec prepare` and `audit` on generated review files of growing size."""
    rows = []
    for index, count in enumerate(reviews):
        note(f"Generating about {count:,} reviews")
        source = scratch / "source.json.gz"
        target = scratch / "target.json.gz"
        data = scratch / f"data-{index}"
        run_python(WORKLOADS, "reviews", count, source, target)
        os.sync()  # or the disk would still be writing them while they are read
        prepared = run_python("-m", "cdrec", "prepare", "--source", source, "--target", target, "--out", data)
        audited = run_python("-m", "cdrec", "audit", data)
        read = sum(read_json(data / MANIFEST)["rows_read"].values())
        figures = (prepared.seconds, prepared.seconds / read * 1e6, prepared.peak_gb, audited.seconds, audited.peak_gb)
        rows.append([read, *(f"{figure:.2f}" for figure in figures)])
    print_table(
        "Preparing", ["reviews", "seconds", "s a million", "peak GB", "audit seconds", "audit peak GB"], rows, 0
    )
