"""The frame of pi-Net, PSJNet and MIFN: an encoder for each domain, and a bridge from each to the other."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cdrec.data.history import DOMAINS, History
from cdrec.models.layers import table
from cdrec.models.sequence import OutputLayers, Prefixes, SequenceModel, Shape
from cdrec.models.sequential.encoders import DomainView, EncoderName, embed_views, new_sequence_encoder
from cdrec.nn.dropout import dropout
from cdrec.nn.softmax import Output


class Flow(NamedTuple):
    """One domain's events of a batch, and its encoder's states."""

    view: DomainView
    states: Tensor  # [rows, the domain's events, dim]

    def before_each(self, other: Flow) -> Tensor:
        """For each of the other domain's events, this domain's last earlier state."""
        rows = torch.arange(len(self.states))[:, None]
        return self.view.latest(self.states, rows, other.view.slots)


class TwoFlows(SequenceModel):
    """A sequence encoder for each domain, and a bridge that transfers its states to the other.

        state for domain d = [bridge(the other domain's states, those of d); the last state of d]

    A bridge maps the sending flow, the receiving flow and the prefixes to a vector for each prefix.
    """

    def __init__(
        self, history: History, shape: Shape, encoder: EncoderName, bridge: Callable[[], nn.Module], extra_rows: int = 0
    ) -> None:
        super().__init__(history, shape)
        self.table = table(self.n_items + extra_rows, shape.dim)
        self.encoders = nn.ModuleList(new_sequence_encoder(encoder, shape) for _ in DOMAINS)
        self.bridges = nn.ModuleList(bridge() for _ in DOMAINS)
        self.output_layers = OutputLayers(history, 2 * shape.dim)

    def flows_at(self, items: Tensor, at: Prefixes) -> tuple[list[Tensor], list[Tensor]]:
        """Each domain's last state at the prefixes, and the vector that it sends to the other."""
        views = [DomainView(items, self.in_domain(items, domain)) for domain in DOMAINS]
        inputs = embed_views(self.table, views)
        flows = [Flow(view, encoder(x)) for view, encoder, x in zip(views, self.encoders, inputs, strict=True)]
        last = [flow.view.latest(flow.states, at.row, at.slot) for flow in flows]
        return last, [
            bridge(own, other, at) for bridge, own, other in zip(self.bridges, flows, flows[::-1], strict=True)
        ]

    def joined(self, last: list[Tensor], sent: list[Tensor], at: Prefixes) -> Tensor:
        """Concatenate the vector that the predicted domain received with its own last state."""
        return at.either(torch.cat([sent[1], last[0]], dim=1), torch.cat([sent[0], last[1]], dim=1))

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        return dropout(self.joined(*self.flows_at(items, at), at), self.shape.dropout, self.training)

    def outputs(self) -> list[Output]:
        return self.output_layers()
