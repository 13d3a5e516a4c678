"""What a dataset holds, and what in it could flatter a result."""

from typing import NotRequired, TypedDict, cast

import numpy as np
import pandas as pd
from scipy import sparse

from cdrec.data.dataset import Dataset
from cdrec.data.history import COLD_BELOW, DOMAINS, Domain, Interactions, item_ranges
from cdrec.data.manifest import IdSpace, SourceFacts
from cdrec.data.readers.ids import positions
from cdrec.data.split import BEFORE_TEST, BEFORE_VALID, SPLIT_NAMES, Split
from cdrec.data.twins import LOOSE, Overlap, repeated


class DomainSizes(TypedDict):
    users: int
    items: int
    interactions: int
    train: int
    valid: int
    test: int
    withheld: int
    valid_input: int
    test_input: int


class DatasetFacts(TypedDict):
    """The facts that a run carries, so that a report needs no dataset."""

    name: str
    fingerprint: str
    split: str
    users_kept: str
    cross_listed_rows_kept: int
    possible_copies_kept: int
    review_copies_kept: bool
    target_rows_of_dropped_users: int
    links: int
    source: DomainSizes
    target: DomainSizes


class SourceOverlap(SourceFacts):
    """One source's size, and what it shares with the target."""

    users: int
    items: int
    interactions: int
    shared_users: int
    shared_items: int


class Audit(DatasetFacts):
    """A dataset's facts, with its overlap, cold users and leaks. None stands where the data cannot tell."""

    sources: list[str]
    users: int
    shared_users: int
    shared_items: int  # of the target, whose id means the same product in a source
    by_source: dict[str, SourceOverlap]
    repeats: str  # drop or keep
    repeat_fraction: float | None  # of the latest tenth of the target's events as they were read
    cold_item_fraction: float  # of the test cases
    test_users: int
    cold_test_users: int
    test_users_without_training: int
    test_cases_of_unseen_items: int
    item_ids: IdSpace
    cross_listed_items: int
    cross_listed_rows: int
    leaked_test_fraction: float
    review_copies_removed: int
    held_out_with_training_copy: int | None
    later_source_events_of_same_user: int | None
    later_source_events_of_any_user: int | None
    tied_test_fraction: NotRequired[float]


def describe(dataset: Dataset) -> DatasetFacts:
    settings = dataset.settings
    found = dataset.provenance["cross_listing"]
    steps = dataset.provenance["steps"]
    return {
        "name": dataset.name,
        "fingerprint": dataset.fingerprint,
        "split": "given" if dataset.has_given_test else settings.split,
        "users_kept": settings.users,
        "cross_listed_rows_kept": found["rows"] * settings.keep_cross_listed,
        "possible_copies_kept": found["doubtful_rows"] * found["mixed_evidence"],
        "review_copies_kept": settings.keep_review_copies,
        "target_rows_of_dropped_users": sum(
            step["target"] for step in steps if step["step"] == "users of one domain only"
        ),
        "links": len(dataset.links),
        "source": _sizes(dataset, "source"),
        "target": _sizes(dataset, "target"),
    }


def _sizes(dataset: Dataset, domain: Domain) -> DomainSizes:
    events = dataset.events[domain]
    counts = np.bincount(events["split"].cat.codes, minlength=len(Split)).tolist()
    sizes = {"users": events["user"].nunique(), "items": len(dataset.items[domain]), "interactions": len(events)}
    return cast(DomainSizes, sizes | dict(zip(SPLIT_NAMES, counts, strict=True)))


def audit(dataset: Dataset) -> Audit:
    source, target = (dataset.interactions(domain) for domain in DOMAINS)
    training = dataset.interactions("target", Split.TRAIN)
    test = dataset.interactions("target", Split.TEST)
    visible_source = dataset.interactions("source", *BEFORE_TEST)
    test_users = np.unique(test.user)
    found = dataset.provenance["cross_listing"]
    same_product = _same_products(dataset, source, target)
    repeats = dataset.provenance["repeats"]
    leaked = _given_away(test, visible_source, same_product)
    if dataset.protocol.predicts_next_event:  # the target can give away the source's cases too
        cases = dataset.interactions("source", Split.TEST)
        visible = dataset.interactions("target", *BEFORE_TEST)
        leaked = np.append(leaked, _given_away(cases, visible, same_product.T.tocsr()))
    of_same_user, of_any_user = _later_source_events(visible_source, test)
    copies = [step for step in dataset.provenance["steps"] if step["step"] == "copies of one review"]
    facts: Audit = {
        **describe(dataset),
        "sources": list(dataset.source_sizes),
        "users": len(dataset.users),
        "shared_users": int(np.count_nonzero(source.user_degree * target.user_degree)),
        "shared_items": len(set[int]().union(*(_shared_items(dataset, name) for name in dataset.source_sizes))),
        "by_source": source_overlaps(dataset),
        "repeats": dataset.settings.repeats,
        "repeat_fraction": repeats["of_latest"] if repeats else None,
        "cold_item_fraction": float((training.item_degree[test.item] == 0).mean()),
        "test_users": len(test_users),
        "cold_test_users": int((training.user_degree[test_users] < COLD_BELOW).sum()),
        "test_users_without_training": int((training.user_degree[test_users] == 0).sum()),
        "test_cases_of_unseen_items": int((training.item_degree[test.item] == 0).sum()),
        "item_ids": found["item_ids"],
        "cross_listed_items": found["items"],
        "cross_listed_rows": found["rows"],
        "leaked_test_fraction": float(leaked.mean()),
        "review_copies_removed": sum(step["source"] + step["target"] for step in copies),
        "held_out_with_training_copy": _held_out_with_copy(dataset),
        "later_source_events_of_same_user": of_same_user,
        "later_source_events_of_any_user": of_any_user,
    }
    if dataset.protocol.predicts_next_event:
        facts["tied_test_fraction"] = _tied_test_fraction(dataset)
    return facts


def source_overlaps(dataset: Dataset) -> dict[str, SourceOverlap]:
    events = dataset.events["source"]
    in_target = np.bincount(dataset.events["target"]["user"], minlength=len(dataset.users)) > 0
    found: dict[str, SourceOverlap] = {}
    for name, items in item_ranges(dataset.source_sizes).items():
        users = events["user"][events["item"].between(items.start, items.stop - 1)]
        facts = dataset.provenance["source_facts"][name]
        shared = len(_shared_items(dataset, name))
        found[name] = {
            **facts,
            "joined": facts["joined"] and shared > 0,
            "users": users.nunique(),
            "items": dataset.source_sizes[name],
            "interactions": len(users),
            "shared_users": int(in_target[users.unique()].sum()),
            "shared_items": shared,
        }
    return found


def _shared_items(dataset: Dataset, name: str) -> list[int]:
    """The target's items that are products of this source too."""
    if dataset.provenance["source_facts"][name]["item_ids"] != "shared":
        return []
    found = positions(dataset.item_ids("source")[item_ranges(dataset.source_sizes)[name]], dataset.item_ids("target"))
    return found[found >= 0].tolist()


def _same_products(dataset: Dataset, source: Interactions, target: Interactions) -> sparse.csr_array:
    """Which items are, or by their users may be, one product, as source items x target items."""
    blocks = [sparse.csr_array((0, target.n_items), dtype=np.float32)]
    for name, items in item_ranges(dataset.source_sizes).items():
        ids = dataset.item_ids("source")[items], dataset.item_ids("target")
        overlap = Overlap.of(source.matrix[:, items], target.matrix, *ids)
        has_one_id = dataset.provenance["source_facts"][name]["item_ids"] == "shared"
        blocks.append(overlap.twins(LOOSE) + overlap.same_id() * has_one_id)
    return sparse.vstack(blocks, format="csr")


def _given_away(cases: Interactions, other: Interactions, same_product: sparse.csr_array) -> np.ndarray:
    """The cases whose user has the product in the other domain. An earlier event, such as a view, is fair to know."""
    case = np.flatnonzero(repeated(cases.user, cases.item, other.matrix, same_product))
    found = pd.DataFrame({"case": case, "user": cases.user[case], "item": cases.item[case]})
    found = found.merge(pd.DataFrame(dict(zip(("twin", "item"), same_product.nonzero(), strict=True))))
    near = other.select(np.isin(other.item, found["twin"]))
    found = found.merge(pd.DataFrame({"user": near.user, "twin": near.item, "time": near.time}))
    return np.isin(np.arange(len(cases)), found["case"][~(found["time"] < np.floor(cases.time[found["case"]]))])


def _tied_test_fraction(dataset: Dataset) -> float:
    """The share of test events with the time of the event before, which the tie rule made the next."""
    events = pd.concat(dataset.events.values()).sort_values(["user", "order"])
    tied = (events["time"].diff() == 0) & (events["user"].diff() == 0)
    return float(tied[events["split"] == "test"].mean())


def _held_out_with_copy(dataset: Dataset) -> int | None:
    events = pd.concat(rows[["split", "review"]] for rows in dataset.events.values())
    split = events["split"].cat.codes
    told = events["review"] != 0
    seen_at_test = BEFORE_TEST if dataset.protocol.predicts_next_event else BEFORE_VALID
    copied = pd.concat(
        events["review"][told & (split == held_out)].isin(events["review"][told & split.isin(before)])
        for held_out, before in ((Split.VALID, BEFORE_VALID), (Split.TEST, seen_at_test))
    )
    return int(copied.sum()) if len(copied) else None


def _later_source_events(source: Interactions, test: Interactions) -> tuple[int | None, int | None]:
    """Source events that reach a model although they follow a test event: of the same user, and of anyone."""
    if np.isnan(test.time).all() or np.isnan(source.time).all():
        return None, None
    first_test = np.full(test.n_users, np.iinfo(np.int64).max)
    np.minimum.at(first_test, test.user, test.order)
    return int((source.order > first_test[source.user]).sum()), int((source.time > np.nanmin(test.time)).sum())
