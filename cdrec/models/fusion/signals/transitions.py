"""The signal of which items follow which."""

from dataclasses import replace

from cdrec.data.history import DOMAINS
from cdrec.data.products import by_product, nodes_of, shares_products
from cdrec.data.queries import Queries
from cdrec.graph.walks import ItemWalk, product_transitions
from cdrec.models.fusion.signals.base import Evidence, Signal, SignalContext, lifts

# Recencies: what an event counts beside the next one.
_LAST_FEW = 0.3
_LAST_DOZEN = 0.8


class Transitions(Signal):
    """Walks from the user's latest items along the item-to-item transitions, forwards and backwards in time."""

    reason = "often chosen around the same time"

    @classmethod
    def applies(cls, context: SignalContext) -> bool:
        return context.history.has_times

    @classmethod
    def instances(cls, context: SignalContext) -> list[Signal]:
        variants = (False, True) if shares_products(context.history) else (False,)
        return [cls(context, joins) for joins in variants if cls.applies(context)]

    def __init__(self, context: SignalContext, joins_products: bool) -> None:
        history = context.history
        device = context.device
        if not joins_products:
            history = replace(history, products=None)
        later = product_transitions(history)
        self.forwards = ItemWalk(later, device, context.pruned)
        self.backwards = ItemWalk(later.T, device, context.pruned)
        self.history = history
        self.own = nodes_of(history, DOMAINS, context.domain)
        self.by_time = history.by_time

    def __call__(self, queries: Queries) -> Evidence:
        few = by_product(self.history, queries.weights(_LAST_FEW))
        many = by_product(self.history, queries.weights(_LAST_DOZEN if self.by_time else 1))
        walks = ((self.forwards, many, 2), (self.backwards, many, 1), (self.forwards, few, 2), (self.backwards, few, 1))
        steps = [mass.on(self.own) for walk, start, count in walks for mass in walk.steps(start, count)]
        return Evidence([each.shares(0.25) for each in steps[:2]], lambda candidates: [lifts(steps, candidates)])
