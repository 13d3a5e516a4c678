"""Next-item and windowed splits, C2DSR's folders, and sequences."""

import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import CPU, cli, cli_error, cli_json, named_rows, prepared
from hypothesis import given
from hypothesis import strategies as st

from cdrec.data.audit import audit
from cdrec.data.dataset import Dataset
from cdrec.data.history import DOMAINS
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.sequences import PADDING, Sequences
from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError
from cdrec.evaluation.cases import Cases
from cdrec.runs.execute import new_trainer
from cdrec.training.sampling import SequenceSampler

DAY = 86_400
EVENTS = World(users=60, items=80, tastes=4, cross_listed=0).events()
WINDOWED = prepared(*EVENTS, split="windows", window_days=400, min_window=2)


def timeline(dataset):
    rows = pd.concat([named_rows(dataset, domain).assign(domain=domain) for domain in DOMAINS])
    return rows.astype({"split": "str"}).sort_values(["user", "order"], ignore_index=True)


def input_of(dataset, split, user):
    ids = dataset.item_ids("source").append(dataset.item_ids("target"))
    history = Cases.of(dataset, "target", split).history
    (items,) = Sequences.of(history).latest(dataset.user_ids.get_indexer([user]), 1000)
    return ids[items[items != PADDING]].tolist()


@pytest.mark.parametrize("ties", ["hash", "input"])
def test_next_item_holds_out_the_last_two_events_and_nothing_later_is_input(ties):
    source, target = (events.assign(time=events["time"] // (90 * DAY) * 90 * DAY) for events in EVENTS)
    dataset = prepared(source, target, split="next-item", ties=ties)
    tied = []
    for user, rows in timeline(dataset).groupby("user"):
        assert rows["time"].is_monotonic_increasing
        assert rows["split"].tolist() == ["train"] * (len(rows) - 2) + ["valid", "test"]
        assert input_of(dataset, Split.VALID, user) == rows["item"].tolist()[:-2]
        assert input_of(dataset, Split.TEST, user) == rows["item"].tolist()[:-1]
        tied.append(rows["time"].iloc[-1] == rows["time"].iloc[-2])
        if ties == "input":
            assert rows.groupby("time")["domain"].is_monotonic_increasing.all()
    assert 0 < np.mean(tied) == pytest.approx(audit(dataset)["tied_test_fraction"])


def test_a_users_first_event_stays_in_training():
    short = pd.DataFrame(
        {"user": ["one", "two", "two"], "item": ["x", "x", "y"], "time": EVENTS[1]["time"].min() + np.arange(3)}
    )
    rows = timeline(prepared(EVENTS[0], pd.concat([EVENTS[1], short]), split="next-item"))
    assert rows[rows["user"].isin(["one", "two"])]["split"].tolist() == ["train", "train", "test"]


@pytest.mark.parametrize("split", ["next-item", "windows"])
def test_data_without_times_is_refused(split):
    with pytest.raises(CdrecError, match="needs times in both domains, and the source has none"):
        prepared(EVENTS[0].drop(columns="time"), EVENTS[1], split=split)


def test_a_sequence_model_refuses_data_without_times(tmp_path):
    prepared(*(events.drop(columns="time") for events in EVENTS)).save(tmp_path / "data")
    assert "needs the time of every event" in cli_error(
        "train", "sasrec", "--data", tmp_path / "data", "--out", tmp_path / "run"
    )


def test_windows_against_a_plain_version():
    dataset = WINDOWED
    raw = pd.concat([events.assign(domain=domain) for domain, events in zip(DOMAINS, EVENTS, strict=True)])
    raw = raw.sort_values("time").drop_duplicates(["user", "item"])
    ours = timeline(dataset)
    ends = []
    for user, rows in raw.groupby("user"):
        cut = rows.groupby((rows["time"] - rows["time"].min()) // (400 * DAY))
        windows = [set(part["item"]) for _, part in cut if min((part["domain"] == each).sum() for each in DOMAINS) >= 2]
        own = ours[ours["user"] == user]
        assert [set(part["item"]) for _, part in own.groupby("sequence")] == windows
        if windows:
            ends.append(end := own["split"].iloc[-1])
            held = len(windows[-1])
            assert own["split"].tolist() == ["train"] * (len(own) - held) + [f"{end}_input"] * (held - 1) + [end]
            assert input_of(dataset, Split[end.upper()], user) == own["item"].tolist()[-held:-1]
    assert set(ends) == {"valid", "test"}
    trained = new_trainer("", dataset, 0, CPU).history
    assert len(trained.source) + len(trained.target) == (ours["split"] == "train").sum()


@given(st.integers(1, 40), st.integers(1, 70))
def test_every_transition_is_sampled_once(max_length, size):
    history = WINDOWED.history(Split.TRAIN)
    batches = list(SequenceSampler(history, max_length)(np.random.default_rng(0), size, CPU))
    rows = [
        (user, row[row != PADDING].tolist())
        for batch in batches
        for user, row in zip(batch.user.tolist(), batch.items, strict=True)
    ]
    events = pd.concat(
        [
            WINDOWED.events["source"],
            WINDOWED.events["target"].assign(item=lambda rows: rows["item"] + history.source.n_items),
        ]
    )
    sequences = events[events["split"] == "train"].sort_values("order").groupby(["user", "sequence"])["item"].agg(list)
    expected = [(user, *pair) for (user, _), items in sequences.items() for pair in pairwise(items)]
    assert sorted((user, *pair) for user, items in rows for pair in pairwise(items)) == sorted(expected)
    assert max(len(items) for _, items in rows) <= max_length + 1 and max(len(batch.user) for batch in batches) <= size


def line(user, events):
    return "\t".join([str(user), "0", *(f"{item}|{DAY * (16000 + day)}|2014-05-14 08:00:00|" for item, day in events)])


@pytest.fixture
def released(tmp_path):
    """Items 0 to 3 are X's and 4 to 8 Y's. Lines are out of time order; user 1's last two events tie."""
    folder = tmp_path / "Food-Kitchen"
    folder.mkdir()
    files = {
        "Alist.txt": [f"9\tx{index}\t{index}" for index in (1, 0, 2, 3)],
        "Blist.txt": [f"9\ty{index}\t{index}" for index in range(5)],
        "traindata_new.txt": [line(user, [(3, 1), (7, 2)]) for user in range(6)],
        "validdata_new.txt": [line(0, [(1, 9), (0, 5), (4, 6)]), line(2, [(0, 5), (4, 6)])],
        "testdata_new.txt": [line(1, [(0, 5), (5, 7), (2, 7)]), "", line(3, [(5, 8), (2, 7)])],
    }
    for name, lines in files.items():
        (folder / name).write_text("\r\n".join(lines), newline="")
    return folder


def test_a_released_folder_keeps_its_split_and_its_catalogue(released, tmp_path):
    cli("prepare", released, "--ties", "input", "--out", tmp_path / "data")
    dataset = Dataset.load(tmp_path / "data")
    held_out = timeline(dataset).query("split in ['valid', 'test']")[["user", "split", "item"]]
    assert held_out.to_numpy().tolist() == [
        ["0", "valid", "x1"],
        ["1", "test", "x2"],
        ["2", "valid", "y0"],
        ["3", "test", "y1"],
    ]
    assert (input_of(dataset, Split.VALID, "0"), input_of(dataset, Split.TEST, "1")) == (["x0", "y0"], ["x0", "y1"])
    assert [len(dataset.items[domain]) for domain in DOMAINS] == [4, 5]
    assert cli_json("inspect", released)["test_sequences_ending_in_source"] == 1
    for model in (["itemknn", "--use-source"], ["bprmf", "--use-source"], ["ncf"], ["conet"], ["c2dsr"], ["mifn"]):
        cli("train", *model, "--data", tmp_path / "data", "--out", tmp_path / model[0], "--epochs", 1, "--refit")
        assert cli_json("evaluate", tmp_path / model[0], "--domain", "source")["hr@5"] == 1


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("traindata_new.txt", None, "lacks traindata_new.txt"),
        ("Blist.txt", None, "lacks Blist.txt"),
        ("Alist.txt", "9\tx0\t0\n9\tx1\t2", "each item once"),
        ("testdata_new.txt", "1\t0\t3|noon|", "line 1: not of the form"),
        ("testdata_new.txt", line(1, [(0, 1), (9, 2)]), "has item 9"),
        ("testdata_new.txt", line(0, [(0, 1), (5, 2)]), "several held-out sequences"),
    ],
)
def test_a_broken_folder_is_refused(released, tmp_path, file, text, cause):
    (released / file).write_text(text) if text else (released / file).unlink()
    assert cause in cli_error("prepare", released, "--out", tmp_path / "data")


def test_a_released_folder_takes_no_filters(released, tmp_path):
    assert "min_user cannot be chosen" in cli_error("prepare", released, "--min-user", 3, "--out", tmp_path / "data")


def test_the_released_food_kitchen_has_the_papers_counts(real_data, tmp_path):
    facts = cli_json("inspect", real_data / "c2dsr-layout")
    expected = {"valid": [2722, 5451], "test": [2747, 5659]}
    assert {
        part: [facts[f"{part}_sequences_ending_in_{domain}"] for domain in DOMAINS] for part in expected
    } == expected
    folder = shutil.copytree(real_data / "c2dsr-layout", tmp_path / "folder", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    shutil.copy(folder / "validdata_new.txt", folder / "traindata_new.txt")
    cli("prepare", folder, "--ties", "input", "--out", tmp_path / "data")
    facts = cli_json("audit", tmp_path / "data")
    assert {part: [facts[domain][part] for domain in DOMAINS] for part in expected} == expected
    assert facts["tied_test_fraction"] == pytest.approx(0.43, abs=0.005)


def test_training_rows_after_a_released_case_are_removed(released, tmp_path):
    with (released / "traindata_new.txt").open("a") as file:
        file.write("\n" + line(3, [(1, 8), (8, 9)]))
    cli("prepare", released, "--out", tmp_path / "data")
    assert set(timeline(Dataset.load(tmp_path / "data")).query("user == '3' and split == 'train'")["item"]) == {
        "x3",
        "y3",
        "x1",
    }


def test_the_audit_finds_leaks_into_either_domains_inputs():
    source, target = (events.assign(text=events["user"] + events["item"] + " is fine") for events in EVENTS)
    last = target.drop_duplicates("user").assign(
        time=2e9, item="B0SAME0000", text=lambda rows: rows["user"] + " likes it"
    )
    settings = {"split": "next-item", "keep_cross_listed": True, "keep_review_copies": True}
    facts = audit(prepared(pd.concat([source, last]), pd.concat([target, last]), **settings))
    assert facts["source"]["test"] and (facts["leaked_test_fraction"], facts["held_out_with_training_copy"]) == (1, 60)


def test_links_reach_both_domains_where_no_id_is_in_both():
    source, target = (events.assign(item=name + events["item"]) for name, events in zip("ab", EVENTS, strict=True))
    links = pd.DataFrame({"item": source["item"][:1].to_numpy(), "related_item": target["item"][:1].to_numpy()})
    assert prepare(Inputs(source, target, links=links)).links[["domain", "related_domain"]].to_numpy().tolist() == [
        list(DOMAINS)
    ]


def test_a_sequence_model_on_a_random_split_is_labelled(run_of):
    assert run_of("sasrec").config["labels"] == ["later events as input"]
