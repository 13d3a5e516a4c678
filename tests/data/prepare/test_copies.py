"""Cross-listed products, and reviews copied across a product's variants."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import named_rows, pairs, prepared

from cdrec.data.audit import audit
from cdrec.data.synthetic import World
from cdrec.errors import CdrecError

SOURCE, TARGET = (
    frame.drop_duplicates(["user", "item"]) for frame in World(users=800, items=900, cross_listed=40).events()
)
COPIES = SOURCE["item"].isin(TARGET["item"])


def renamed(frame, rename):
    return frame.assign(item=rename(frame["item"]))


def by_first_appearance(items):
    return pd.factorize(items)[0]


def at_random(items):
    codes, distinct = pd.factorize(items)
    return np.random.default_rng(len(items)).permutation(len(distinct))[codes]


@pytest.mark.parametrize("rename", [lambda items: items, lambda items: "sku-" + items], ids=["ASINs", "SKUs"])
def test_shared_ids_decide(rename):
    source = renamed(SOURCE, rename)
    target = renamed(TARGET, rename)
    clean = prepared(source, target)
    leaky = prepared(source, target, keep_cross_listed=True)
    assert pairs(named_rows(clean, "source")) == pairs(source[~COPIES])
    test = named_rows(leaky, "target").query("split == 'test'")
    assert audit(leaky)["leaked_test_fraction"] == pytest.approx(test["item"].isin(source["item"]).mean(), abs=0.005)
    assert audit(clean)["cross_listed_items"] == 40
    assert audit(clean)["leaked_test_fraction"] < 0.005  # the audit's loose test finds a few coincidences


def test_only_the_same_users_rows_are_removed_and_before_any_filter():
    product = SOURCE["item"][COPIES].iloc[0]
    stranger = pd.DataFrame({"user": ["someone else"], "item": product, "time": 0})
    source = pd.concat([SOURCE, stranger]).assign(rating=5)
    target = TARGET.assign(rating=np.where(TARGET["item"] == product, 1, 5))
    rows = named_rows(prepared(source, target, min_rating=3), "source")
    assert rows["user"][rows["item"] == product].tolist() == ["someone else"]


@pytest.mark.parametrize("rename", [by_first_appearance, at_random])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_renumbered_twins_are_found_by_their_users(rename, missing):
    source = renamed(
        SOURCE.assign(copy=COPIES).sort_values("user").sample(frac=1 - missing, random_state=0).sort_values("user"),
        rename,
    )
    target = renamed(TARGET.sample(frac=1 - missing, random_state=1).sort_values("user"), rename)
    if missing:  # then the twins' users do not coincide, and could be those of companions
        with pytest.raises(CdrecError, match="Cannot tell whether"):
            prepared(source, target)
    dataset = prepared(source, target, remove_cross_listed=bool(missing))
    kept = pairs(named_rows(dataset, "source"))
    removed = np.array([pair not in kept for pair in zip(source["user"], source["item"].astype(str), strict=True)])
    assert audit(dataset)["item_ids"] == "separate"
    assert removed[source["copy"]].mean() > 0.97 - 1.2 * missing  # a copy whose original is missing repeats nothing
    assert removed[~source["copy"]].mean() < 0.001
    assert (
        audit(dataset)["leaked_test_fraction"]
        < 0.01
        < 0.05
        < audit(prepared(source, target, keep_cross_listed=True))["leaked_test_fraction"]
    )


def test_one_shared_id_does_not_hide_renumbered_twins():
    product = SOURCE["item"][COPIES].iloc[0]
    source, target = (
        renamed(frame, lambda items, mark=mark: (mark + items).where(items != product, "same"))
        for frame, mark in ((SOURCE, "s-"), (TARGET, "t-"))
    )
    assert audit(prepared(source, target))["cross_listed_rows"] > 0.97 * COPIES.sum()


def test_an_item_that_everyone_has_is_nobodys_twin():
    users = TARGET[["user"]].drop_duplicates()
    source, target = (
        pd.concat([renamed(frame, at_random), extra])
        for frame, extra in ((SOURCE, users.assign(item="app")), (TARGET, users[:600].assign(item="hit")))
    )
    assert (named_rows(prepared(source, target), "source")["item"] == "app").sum() == len(users)


def test_the_audit_sees_twins_that_a_wrong_id_setting_missed():
    assert (
        audit(prepared(renamed(SOURCE, at_random), renamed(TARGET, at_random), item_ids="shared"))[
            "leaked_test_fraction"
        ]
        > 0.05
    )


def with_variants():
    """Every target review stands under three variant ids."""
    reviews = TARGET.assign(text=[f"Review number {number}" for number in range(len(TARGET))])
    return pd.concat([reviews.assign(item=reviews["item"] + variant) for variant in "abc"])


@pytest.mark.parametrize("split", ["random", "leave-one-out", "temporal"])
def test_one_copy_of_a_review_is_kept(split):
    dataset = prepared(SOURCE[~COPIES], with_variants(), split=split)
    rows = named_rows(dataset, "target")
    assert sorted(zip(rows["user"], rows["item"].str[:-1], strict=True)) == sorted(pairs(TARGET))
    assert rows["item"].nunique() == TARGET["item"].nunique()
    assert (audit(dataset)["review_copies_removed"], audit(dataset)["held_out_with_training_copy"]) == (
        2 * len(TARGET),
        0,
    )


@pytest.mark.parametrize(
    "reshape",
    [
        lambda rows: rows.astype({"text": "category"}),
        lambda rows: rows.drop(columns="time"),
        lambda rows: rows.rename(columns={"text": "Review"}),
    ],
    ids=["categories", "no times", "another name"],
)
def test_copies_are_found_in_any_shape(reshape):
    assert len(prepared(SOURCE[~COPIES], reshape(with_variants())).events["target"]) == len(TARGET)


def test_scores_are_not_review_texts():
    dataset = prepared(SOURCE, TARGET.assign(time=5, review=[str(number % 5) for number in range(len(TARGET))]))
    assert len(dataset.events["target"]) == len(TARGET)
    assert audit(dataset)["held_out_with_training_copy"] is None


def test_the_audit_counts_kept_copies():
    dataset = prepared(SOURCE[~COPIES], with_variants(), keep_review_copies=True)
    rows = named_rows(dataset, "target")
    has_training_copy = (rows["split"] == "train").groupby([rows["user"], rows["item"].str[:-1]]).transform("any")
    assert audit(dataset)["held_out_with_training_copy"] == (has_training_copy & (rows["split"] != "train")).sum() > 0


def test_a_copy_in_the_source_under_another_id_is_removed():
    target = with_variants()
    source = pd.concat([SOURCE[~COPIES].assign(text=""), target.iloc[:7].assign(item="elsewhere")])
    assert "elsewhere" not in prepared(source, target).item_ids("source")


@pytest.mark.parametrize("text", ["", "x"])
def test_missing_or_placeholder_text_makes_no_copies(text):
    assert len(prepared(SOURCE, TARGET.assign(time=5, text=text)).events["target"]) == len(TARGET)


def companions(share, delay):
    """The buyers of each of 30 phones buy its case. Everyone has two other things too."""
    random = np.random.default_rng(0)
    phones = pd.DataFrame({"user": range(600), "item": np.arange(600) % 30, "time": random.integers(1e9, 1.1e9, 600)})
    cases = phones.sample(frac=share, random_state=0)
    others = pd.concat([phones, phones]).assign(item=random.integers(30, 300, 1200), time=np.arange(1200) * 1e5 + 1e9)
    target = pd.concat([cases.assign(time=cases["time"] + delay), others]).drop_duplicates(["user", "item"])
    return phones.assign(item=phones["item"].map("phone {}".format)), target


@pytest.mark.parametrize("share", [0.7, 1])
def test_a_later_purchase_of_a_companion_is_no_copy(share):
    dataset = prepared(*companions(share, delay=3 * 86_400))
    assert len(dataset.events["source"]) == 600 and audit(dataset)["cross_listed_items"] == 0


def test_twins_with_the_same_users_and_times_are_copies():
    phones, target = companions(1, delay=0)
    source = pd.concat([phones, phones.assign(item="app", time=5)])
    assert set(named_rows(prepared(source, target), "source")["item"]) == {"app"}


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time"]], ids=["undated", "in one basket"])
def test_mixed_evidence_stops_with_pairs_and_both_choices(columns):
    source, target = (frame[columns] for frame in companions(0.7, delay=0))
    with pytest.raises(CdrecError, match="Cannot tell whether") as stop:
        prepared(source, target)
    notes = "\n".join(stop.value.__notes__)
    assert re.search(r"source 'phone (\d+)' \(20 users\) and target '\1'", notes)
    assert "--remove-cross-listed" in notes and "--keep-cross-listed" in notes
    assert len(prepared(source, target, keep_cross_listed=True).events["source"]) == 600
    assert len(prepared(source, target, remove_cross_listed=True).events["source"]) < 250


def test_a_view_before_a_purchase_is_no_copy():
    views = TARGET.assign(time=TARGET["time"] + 3_600)
    purchases = views[::2].assign(time=views["time"] + 600)
    assert len(prepared(views, purchases).events["source"]) == len(views)


@pytest.mark.parametrize("stock", ["Five Stars", "Works as described, and it came quickly."])
def test_stock_texts_on_unrelated_products_are_no_copies(stock):
    """Each user rates everything on one day, and most write the same words."""
    texts = np.where(np.arange(len(TARGET)) % 5, stock, [f"My own review, number {n}" for n in range(len(TARGET))])
    assert len(prepared(SOURCE[~COPIES], TARGET.assign(time=86_400, text=texts)).events["target"]) == len(TARGET)
