"""The manual's examples are run on small synthetic files, and its links are followed."""

import json
import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import pandas as pd
import pytest
from helpers import cli

import cdrec
from cdrec.advice.trials import Trials
from cdrec.data.pairs import load_pair
from cdrec.data.synthetic import World, write_metadata, write_reviews
from cdrec.training import loop

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These install, start servers or take timings.
NOT_RUN = (
    "make ",
    "echo ",
    "source ",
    "pip ",
    "ln ",
    "ray ",
    "recbole/",
    "rectools/",
    "python3.12 -m venv",
    "python tools/benchmark.py",
)
PLACEHOLDERS = {"MODEL": "lightgcn", "SEED": "0", "DATA": "data", "/shared/": ""}
# test_cli.py checks that the scripts are these commands.
SCRIPTS = {
    r"python tools/preprocess_amazon\.py": "cdrec prepare",
    r"python tools/significance_report\.py": "cdrec compare",
    r"python recipes/(\w+)\.py": r"cdrec train \1",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every file that an example names."""
    folder = tmp_path_factory.mktemp("manual")
    world = World(users=120, items=40, tastes=4, cross_listed=0)
    source, target = world.events()

    def renamed(ids, prefix):
        return prefix + ids.str[-4:].astype(int).astype(str)

    books, films = (
        rows.assign(user=renamed(rows["user"], "u"), item=renamed(rows["item"], kind)).drop_duplicates(["user", "item"])
        for rows, kind in ((source, "book-"), (target, "film-"))
    )
    tables = {
        "books.csv sports.tsv.gz food.tsv sport_cloth/train.txt": books[10:],
        "films.csv phones.tsv.gz kitchen.tsv": films,
        "cloth_sport/train.txt": films.drop(films.index[::5]),
        "cloth_sport/test.txt": films[::5],
        "sport_cloth/test.txt visitors.csv": books[:10],
        "films.links.tsv phones.links.tsv.gz": world.links().apply(renamed, prefix="film-"),
        "log.csv": pd.concat([books.assign(domain="books"), films.assign(domain="films")]),
        "events.csv": pd.concat([films.assign(event="purchase"), films.assign(event="view", time=films["time"] - 60)]),
        "orders.csv": films[:20].assign(user="u999"),
        "segments.csv": films[["user"]].assign(segment="all of them"),
        "items.csv": world.descriptions().assign(item=[f"{kind}-{n}" for kind in ("book", "film") for n in range(40)]),
        "titles.csv stock.txt": films[["item"]].assign(title="A film"),
    }
    for names, table in tables.items():
        for name in names.split():
            (folder / name).parent.mkdir(exist_ok=True)
            table.to_csv(folder / name, sep="," if name.endswith("csv") else "\t", index=False)
    films.to_parquet(folder / "films.parquet")
    write_reviews(source, folder / "reviews_Beauty_5.json.gz")
    write_reviews(target, folder / "reviews_Cell_Phones_and_Accessories_5.json.gz")
    write_metadata(world.links(), folder / "meta_Cell_Phones_and_Accessories.json.gz")
    (raw := folder / "cdrec" / "raw").mkdir(parents=True)  # so that there is nothing to download
    *ratings, metadata = load_pair("sport-phone").files()
    write_metadata(world.links(), raw / metadata)
    for rows, name in zip((source, target), ratings, strict=True):
        rows.to_csv(raw / name, index=False)

    data = cdrec.prepare(books, films, links=folder / "films.links.tsv", out=folder / "data")
    shutil.copytree(data.path, folder / "data-with-leak")
    for name in ("lightgcn", "sgl"):
        run = cdrec.train(name, data, out=folder / "runs" / name, epochs=1)
    run.evaluate(per_user=True).to_csv(folder / "recbole.csv", index=False)
    (folder / "test.qrels").write_text("".join(run.ranks["user"] + " 0 " + run.ranks["item"] + " 1\n"))
    for name, k in (("a", 10), ("b", 20), ("seed0", 11), ("seed1", 12)):
        cli("recommend", run.path, "--all", "-k", k, "--out", folder / f"{name}.run")
    return folder


def run_command(line):
    for placeholder, value in PLACEHOLDERS.items():
        line = line.replace(placeholder, value)
    for script, command in SCRIPTS.items():
        line = re.sub(script, command, line)
    program, *words = shlex.split(re.sub(r"\[--.*?\]", "", line), comments=True)
    assert program == "cdrec", line
    if "--out" in words:  # examples in one block are often alternatives
        shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
    if words[0] == "prepare":
        shutil.rmtree("runs", ignore_errors=True)
    words = [each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])]
    cli(*words, *["--dry-run"] * (words[0] == "study"))  # test_study.py runs whole ones


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(files))
    monkeypatch.setattr(loop, "_has_ended", lambda stage, settings: bool(stage.epochs))
    monkeypatch.setattr(Trials, "_may_begin", lambda *_: False)
    monkeypatch.setattr("cdrec.data.download.requests", None)
    programs = []
    for language, code in re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if name := re.match(r"# (\S+)\n", code):
            Path(name[1]).write_text(code)
        else:
            programs.append((language, code))
    for language, code in programs:
        if language == "python":
            exec(code, {})
            continue
        for line in re.split(r"\n| && ", code.replace("\\\n", "")):
            if line and not line.startswith(("#", *NOT_RUN)):
                run_command(line)


def test_the_web_handler(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = cdrec.train("itemknn", files / "data", out="runs/current", final=True)
    names = {}
    exec(re.search(r"# app.py\n(.*?)```", (ROOT / "docs/recommending.md").read_text(), re.DOTALL)[1], names)
    best = run.recommend("u17")["item"][0]
    for query, expected in (
        (f"user=u17&not={best}", run.recommend("u17", k=11)[1:]),
        ("item=film-3&item=film-8", run.recommend(history=["film-3", "film-8"])),
        ("user=films.csv", run.recommend("nobody")),
        ("", run.recommend("nobody")),
    ):
        setup_testing_defaults(environ := {"QUERY_STRING": query})
        with closing(validator(names["application"])(environ, lambda status, headers: None)) as body:
            assert [row["item"] for row in json.loads(b"".join(body))] == expected["item"].tolist()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / file if file else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
