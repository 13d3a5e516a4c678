"""A row is a positive only if the file says so."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_error, cli_json

import cdrec

LOG = pd.DataFrame({"user": np.arange(120) // 6, "item": np.arange(120) % 37, "time": 1_600_000_000 + np.arange(120)})
SOURCE = LOG.assign(item=LOG.index % 7 + 100, time=LOG["time"] - 1000)
IS_BAD = LOG.index % 4 == 0
NEGATIVE = {"rows labelled as negative": 30}
RETURNS = {"returns": 30}
KINDS = LOG.assign(**{"Event Type": ["view", "View", "view", "cart", "cart", "purchase"] * 19 + ["refund"] * 6})


def marked(good, bad):
    return [bad if is_bad else good for is_bad in IS_BAD]


@pytest.fixture
def inspect(tmp_path):
    def facts(frame, *options):
        frame.to_csv(tmp_path / "log.csv", index=False)
        return cli_json("inspect", tmp_path / "log.csv", *options)

    return facts


@pytest.mark.parametrize(
    ("name", "good", "bad", "left_out"),
    [
        ("label", 1, 0, NEGATIVE),
        ("label:float", 2.0, -1.0, NEGATIVE),
        ("click", 1, -1, NEGATIVE),
        ("is_click", True, False, NEGATIVE),
        ("Purchased", "Yes", "no", NEGATIVE),
        ("clicked", 1, None, NEGATIVE),
        ("rating", 1, 0, NEGATIVE),
        ("rating", 1, -1, NEGATIVE),
        ("feedback", "like", "dislike", NEGATIVE),
        ("Quantity", 3, -3, RETURNS),
        ("qty", "1", "(1)", RETURNS),
        ("quantity", 2, 0, {"rows of quantity 0": 30}),
        ("amount", "1,200.50", "-1,200.50", RETURNS),
        ("returned", 0, 1, RETURNS),
        ("isRefunded", None, "true", RETURNS),
        ("order_status", "Not returned", "Returned", RETURNS),
        ("status", "shipped", "CANCELLED", RETURNS),
        ("type", "sale", "return", RETURNS),
        ("rating", 5, 0, {}),
        ("rating", 7, -1, {}),
        ("label", "Motown", "Decca", {}),
        ("price", 5, 0, {}),
        ("Action", 1, 0, {}),
    ],
)
def test_signs(name, good, bad, left_out, inspect, tmp_path):
    log = LOG.assign(**{name: marked(good, bad)})
    assert inspect(log)["left_out"] == left_out
    data = cdrec.prepare(SOURCE, log, out=tmp_path / "data")
    expected = LOG[~IS_BAD] if left_out else LOG
    assert sorted(data.events()["time"].map(pd.Timestamp.timestamp)) == expected["time"].tolist()
    assert {step: count for step, count in data.removed["target"].items() if count} == left_out


def test_a_label_in_a_file_without_a_header(tmp_path):
    LOG.assign(label=marked(1, 0))[["user", "item", "label", "time"]].to_csv(
        tmp_path / "log", index=False, header=False
    )
    assert cli_json("inspect", tmp_path / "log")["left_out"] == NEGATIVE


def test_signs_past_the_first_rows_count(inspect):
    log = pd.concat([LOG] * 3).assign(rating=[1] * 350 + [0] * 10, returned=[None] * 340 + ["yes"] * 20)
    assert inspect(log.assign(cancelled=[0] * 335 + [1] * 25))["left_out"] == {
        "rows labelled as negative": 10,
        "returns": 15,
    }


def test_several_labels_are_a_question(inspect, tmp_path):
    log = LOG.assign(click=1, like=marked(1, 0))
    assert inspect(log, "--label-column", "like")["left_out"] == NEGATIVE
    assert inspect(log, "--label-column", "none")["left_out"] == {}
    assert "several label columns: click, like" in cli_error("inspect", tmp_path / "log.csv")


def test_amounts_that_are_mostly_negative_are_a_question(inspect, tmp_path):
    assert inspect(LOG.assign(amount=marked(-5, 5)), "--quantity-column", "none")["rows"] == 120
    assert "most values of amount are negative" in cli_error("inspect", tmp_path / "log.csv")


@pytest.fixture
def prepare(tmp_path):
    SOURCE.to_csv(tmp_path / "source.csv", index=False)
    KINDS.to_csv(tmp_path / "log.csv", index=False)
    return "prepare", "--source", tmp_path / "source.csv", "--target", tmp_path / "log.csv", "--out", tmp_path / "data"


def test_several_kinds_are_listed_and_need_a_goal(prepare, inspect):
    message = cli_error(*prepare)
    assert "Event Type has several kinds of events: 57 view, 38 cart, 19 purchase, 6 refund" in message
    assert "--goal 'purchase'" in message
    assert "The kinds are: cart, purchase, refund, view" in cli_error(*prepare, "--goal", "purchase,kart")
    assert inspect(KINDS)["kinds"] == {"view": 57, "cart": 38, "purchase": 19, "refund": 6}


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        (["--goal", "Purchase"], 19),
        (["--goal", "cart, purchase"], 57),
        (["--goal", "cart", "--goal", "purchase"], 57),
        (["--goal", "all"], 114),
        (["--goal", "cart,refund"], 44),
        (["--event-column", "none"], 120),
        (["--event-column", "event type", "--goal", "cart"], 38),
    ],
)
def test_the_goal_names_the_kinds_that_count(options, rows, prepare, tmp_path):
    cli(*prepare, *options)
    facts = cli_json("audit", tmp_path / "data")
    assert (facts["by_source"]["source"]["interactions"], facts["target"]["interactions"]) == (120, rows)


def test_the_goal_applies_to_each_domain_of_one_log(tmp_path):
    books = KINDS.assign(domain="books")
    news = SOURCE.assign(domain="news", **{"Event Type": "read"})
    log = pd.concat([books, news]).rename(columns={"Event Type": "what"})
    domains = {"source_domain": "news", "target_domain": "books"}
    data = cdrec.prepare(log, log, **domains, event_column="what", goal=["cart"], out=tmp_path / "data")
    assert len(data.events()) == 38
    assert data.sources["interactions"].to_dict() == {"news": 120, "purchase": 19, "view": 57}
