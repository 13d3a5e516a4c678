"""Fusion's signals against hand-worked cases."""

from dataclasses import replace

import numpy as np
import torch
from helpers import CPU, assert_close, history

from cdrec.data.queries import Queries
from cdrec.graph.mass import Candidates
from cdrec.models.fusion.signals.base import SignalContext
from cdrec.models.fusion.signals.companions import Companions
from cdrec.models.fusion.signals.successors import Successors
from cdrec.models.fusion.signals.trend import Trend


def test_companions_and_trend_by_hand():
    data = history([[1], [1], [1], [1]], [[1, 1], [1, 0], [1, 0], [0, 0]])
    queries = Queries.of(data)[np.array([3])]
    both = Candidates(torch.tensor([[0, 1]]), 2)
    context = SignalContext("target", data, data, Companions.fit(data, CPU), None, None, CPU)
    (votes,) = Companions(context, "source")(queries).features(both)
    assert_close(votes.flatten(), np.log1p([3 * (3 * 2) / 4**0.5, 0]))
    item = np.repeat([0, 1, 0], [92, 7, 1])
    rows = replace(data.target, user=np.zeros(100, int), item=item, time=np.arange(100.0))
    (counts,) = Trend(replace(context, history=replace(data, target=rows)), rows)(queries).features(both)
    assert_close(counts[0].expm1(), [[1, 3, 23], [1, 7, 7]])


def test_successors_by_hand():
    data = history([[0], [0], [0]], [[1, 1], [1, 1], [1, 0]])
    data = replace(data, target=replace(data.target, time=np.array([5.0, 5, 1, 2, 9])))
    signal = Successors(SignalContext("target", data, data, {}, None, None, CPU))
    (counts,) = signal(Queries.of(data)[np.array([2])]).features(Candidates(torch.tensor([[0, 1]]), 2))
    assert_close(counts[0].expm1(), [[0, 0, 0], [2, 1, 2]])


def test_successors_stop_at_the_end_of_a_window():
    data = history([[0], [0], [0]], [[1, 1], [1, 1], [1, 0]])
    rows = replace(data.target, time=np.arange(5.0), sequence=np.array([0, 1, 0, 0, 0]))
    data = replace(data, target=rows)
    signal = Successors(SignalContext("target", data, data, {}, None, None, CPU))
    (counts,) = signal(Queries.of(data)[np.array([2])]).features(Candidates(torch.tensor([[1]]), 2))
    assert_close(counts[0].expm1(), [[1, 0, 1]])
