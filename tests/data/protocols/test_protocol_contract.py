"""What every split must do. A new one is picked up without being listed here."""

import numpy as np
import pytest
from helpers import planted_dataset

from cdrec.data.history import DOMAINS
from cdrec.data.protocols import SPLITS
from cdrec.data.split import Split
from cdrec.data.synthetic import World
from cdrec.training.holdouts import inner_holdouts


@pytest.fixture(scope="module", params=SPLITS)
def dataset(request):
    return planted_dataset(World(users=150, items=80, tastes=4), split=request.param, min_window=1)


def shape_of(history, cases):
    """What target cases show of their split: `by_time`, `ends_at_one_moment` and `holds_out_users`."""
    latest = np.full(history.n_users, -np.inf)
    for domain in DOMAINS:
        np.maximum.at(latest, history[domain].user, history[domain].time)
    return (
        (cases.time >= latest[cases.user]).all(),
        cases.time.min() >= latest.max(),
        not history.target.user_degree[cases.user].any(),
    )


def test_the_cases_and_the_inner_holdouts_are_as_the_protocol_declares(dataset):
    history = dataset.history(Split.TRAIN)
    protocol = history.protocol
    declared = protocol.by_time, protocol.ends_at_one_moment, protocol.holds_out_users
    assert shape_of(history, dataset.interactions("target", Split.TEST)) == declared
    holdouts = inner_holdouts(history, 10**6, np.random.default_rng(0))
    inner = {shape_of(left, each.held_out) for left, cases, _ in holdouts for each in cases if each.domain == "target"}
    assert inner == {declared}
