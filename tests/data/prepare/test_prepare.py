import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json, named_rows, pairs, prepared
from hypothesis import given
from hypothesis import strategies as st

from cdrec.data.audit import audit
from cdrec.data.dataset import Dataset
from cdrec.data.prepare.inputs import Inputs
from cdrec.data.prepare.pipeline import prepare
from cdrec.data.settings import PrepareSettings
from cdrec.data.synthetic import World, write_metadata, write_reviews

SEEDS = st.integers(0, 10**6)


def random_events(seed):
    """Some pairs repeat, times tie, and some users are in one domain only."""
    rng = np.random.default_rng(seed)
    return [
        pd.DataFrame(
            {
                "user": [f"u{user}" for user in rng.integers(first, first + 25, 150)],
                "item": [f"{prefix}{item}" for item in rng.zipf(1.2, 150) % 40],
                "time": 10**9 + rng.integers(40, size=150),
                "rating": rng.integers(1, 6, 150),
            }
        )
        for prefix, first in (("s", 0), ("t", 5))
    ]


def prepared_apart(source, target, **settings):
    """Ids decide what is cross-listed, so that random coincidences remove nothing."""
    return prepared(source, target, item_ids="shared", **settings)


@given(seed=SEEDS, split=st.sampled_from(["random", "leave-one-out", "temporal"]), split_source=st.booleans())
def test_splits_are_disjoint_and_lose_no_row(seed, split, split_source):
    frames = random_events(seed)
    dataset = prepared_apart(*frames, split=split, split_source=split_source, seed=seed)
    for domain, frame in zip(("source", "target"), frames, strict=True):
        rows = named_rows(dataset, domain)
        assert rows["split"].notna().all() and len(rows) == len(pairs(rows))
        assert (
            rows.set_index(["user", "item"])["time"].to_dict()
            == frame.groupby(["user", "item"])["time"].min().to_dict()
        )
        assert dataset.provenance["rows_read"][domain] - sum(
            step[domain] for step in dataset.provenance["steps"]
        ) == len(rows)


@given(seed=SEEDS)
def test_random_is_eight_one_one_of_the_target(seed):
    dataset = prepared_apart(*random_events(seed), seed=seed)
    counts = dataset.events["target"]["split"].value_counts()
    assert counts[["valid", "test"]].tolist() == pytest.approx([counts.sum() / 10] * 2, abs=0.6)
    assert (dataset.events["source"]["split"] == "train").all()


@given(seed=SEEDS)
def test_leave_one_out_holds_out_the_last_events_and_withholds_later_source_ones(seed):
    dataset = prepared_apart(*random_events(seed), split="leave-one-out")
    source = dataset.events["source"]
    for user, rows in dataset.events["target"].groupby("user"):
        assert rows["time"].is_monotonic_increasing
        assert rows["split"].tolist() == {1: ["train"], 2: ["train", "test"]}.get(
            len(rows), ["train"] * (len(rows) - 2) + ["valid", "test"]
        )
        own = source[source["user"] == user]
        horizon = rows["order"][rows["split"] != "train"].min()
        assert ((own["split"] == "withheld") == (own["order"] > horizon)).all()
        assert not (own["time"][own["split"] == "train"] > rows["time"][rows["split"] != "train"].min()).any()
    first_test = dataset.events["target"].query("split == 'test'")["time"].min()
    facts = audit(dataset)
    assert facts["later_source_events_of_same_user"] == 0
    assert (
        facts["later_source_events_of_any_user"] == ((source["split"] == "train") & (source["time"] > first_test)).sum()
    )


@given(seed=SEEDS)
def test_temporal_cuts_both_domains_at_the_same_moments(seed):
    dataset = prepared_apart(*random_events(seed), split="temporal")
    spans = pd.concat(dataset.events.values()).groupby("split", observed=True)["time"].agg(["min", "max"])
    assert spans.index.tolist() == ["train", "valid", "test"]
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
    assert 0.8 <= (dataset.events["target"]["split"] == "train").mean() + 0.01 < 0.9
    assert audit(dataset)["later_source_events_of_any_user"] == 0


@given(seed=SEEDS, core=st.booleans(), users=st.sampled_from(["all", "shared"]))
def test_filters_agree_with_plain_pandas(seed, core, users):
    frames = random_events(seed)
    dataset = prepared_apart(*frames, min_rating=2, min_item=2, min_user=2, core=core, users=users)
    frames = [frame[frame["rating"] >= 2].drop_duplicates(["user", "item"]) for frame in frames]
    for _ in range(30 if core else 1):
        for name in ("item", "user"):
            frames = [frame[frame.groupby(name)[name].transform("size") >= 2] for frame in frames]
        if users == "shared":
            frames = [
                frame[frame["user"].isin(other["user"])] for frame, other in zip(frames, frames[::-1], strict=True)
            ]
    assert [pairs(named_rows(dataset, domain)) for domain in ("source", "target")] == [pairs(frame) for frame in frames]
    assert set(dataset.item_ids("target")) == set(frames[1]["item"])


@pytest.mark.parametrize("split", ["random", "leave-one-out", "temporal"])
def test_format_and_row_order_do_not_change_the_fingerprint(split, tmp_path):
    source, target = World(users=60, items=40, tastes=4).events()
    writers = {
        "json.gz": write_reviews,
        "csv": lambda frame, path: (
            frame[["item", "user"]].assign(rating=5, time=frame["time"]).to_csv(path, header=False, index=False)
        ),
        "parquet": lambda frame, path: frame.assign(time=pd.to_datetime(frame["time"], unit="s")).to_parquet(path),
        "jsonl": lambda frame, path: frame.assign(time=frame["time"] * 1000).to_json(
            path, orient="records", lines=True
        ),
    }
    expected = prepared(source, target, split=split).fingerprint
    for shuffle, (suffix, write) in enumerate(writers.items()):
        paths = tmp_path / f"source.{suffix}", tmp_path / f"target.{suffix}"
        for frame, path in zip((source, target), paths, strict=True):
            write(frame.sample(frac=1, random_state=shuffle), path)
        assert prepared(*paths, split=split).fingerprint == expected
    assert prepared(source, target, split=split, seed=1).fingerprint != expected


def test_one_file_with_a_domain_column(tmp_path):
    source, target = random_events(0)
    parts = [source.assign(Domain="Books"), target.assign(Domain="films"), target.assign(Domain="other", item="x")]
    pd.concat(parts).to_csv(tmp_path / "log.csv", index=False)
    cli(
        "prepare",
        "--source",
        tmp_path / "log.csv",
        "--source-domain",
        "books",
        "--target-domain",
        "Films",
        "--out",
        tmp_path / "data",
    )
    assert cli_json("audit", tmp_path / "data")["fingerprint"] == prepared(source, target, "auto").fingerprint


def test_frames_with_numbered_domains_and_one_table_of_links():
    source, target = random_events(0)
    log = pd.concat([source.assign(domain=0), target.assign(domain=1)])
    links = pd.DataFrame({"item": ["t1"], "related_item": ["t2"]})
    dataset = prepare(
        Inputs(log, log, source_domain=0, target_domain=1, links=links), PrepareSettings(seed=np.int64(1))
    )
    assert pairs(named_rows(dataset, "target")) == pairs(target) and len(dataset.links) == 1


def test_input_ties_keep_file_order_with_the_source_first():
    source, target = (frame.assign(time=5).drop_duplicates(["user", "item"]) for frame in random_events(0))
    expected = pd.concat([source, target]).groupby("user")["item"].agg(list).to_dict()
    for ties in ("input", "hash"):
        dataset = prepared_apart(source, target, ties=ties)
        rows = pd.concat([named_rows(dataset, domain) for domain in ("source", "target")]).sort_values("order")
        assert (rows.groupby("user")["item"].agg(list).to_dict() == expected) == (ties == "input")


def test_given_test_rows_are_kept_and_never_trained_on():
    source, target = random_events(0)
    source_test, target_test = source.iloc[:10], target.iloc[:20]  # these stand in the training files too
    dataset = prepare(Inputs(source, target, source_test, target_test), PrepareSettings(item_ids="shared"))
    for domain, test in (("source", source_test), ("target", target_test)):
        rows = named_rows(dataset, domain)
        assert pairs(rows[rows["split"] == "test"]) == pairs(test)
        assert not pairs(rows[rows["split"] != "test"]) & pairs(test)
    assert (dataset.events["target"]["split"] == "valid").any()


def test_titles_and_links_survive_lost_zeros_and_storage(tmp_path):
    source, target = random_events(0)
    target["item"] = target["item"].str.removeprefix("t").astype(int) + 1000
    links = pd.DataFrame({"item": "0000001001", "related_item": ["0000001002", "0000001001", "B0OUTSIDE1"]})
    write_metadata(links, tmp_path / "meta.gz")
    prepare(Inputs(source, target, meta=[tmp_path / "meta.gz"])).save(tmp_path / "data")
    dataset = Dataset.load(tmp_path / "data")
    item = dataset.items["target"].set_index("id").loc["1001"]
    assert (item["title"], list(item["categories"])) == ("Synthetic product 0000001001", ["Synthetic"])
    assert [dataset.item_ids("target")[ends].tolist() for ends in dataset.target_links().nonzero()] == [
        ["1001"],
        ["1002"],
    ]
    manifest = json.loads((tmp_path / "data/manifest.json").read_text())
    assert manifest["fingerprint"] == dataset.fingerprint and len(manifest["inputs"][2]["sha256"]) == 64


def test_the_audit_counts_users_and_unseen_items():
    source, target = random_events(3)
    dataset = prepared(source, target)
    rows = named_rows(dataset, "target")
    facts = audit(dataset)
    training = rows[rows["split"] == "train"]
    test = rows[rows["split"] == "test"]
    assert facts["shared_users"] == len(set(source["user"]) & set(target["user"]))
    assert facts["test_cases_of_unseen_items"] == (~test["item"].isin(training["item"])).sum()
    assert facts["cold_test_users"] == sum((training["user"] == user).sum() < 5 for user in set(test["user"]))


@pytest.mark.parametrize("inputs", [["sport-phone"], ["--source", "a.csv", "--target", "b.csv"]])
def test_a_choice_that_the_split_would_ignore_is_refused(inputs, tmp_path):
    assert "needs --split cold-user" in cli_error("prepare", *inputs, "--cold-share", 0.5, "--out", tmp_path / "data")
