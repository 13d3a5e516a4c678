"""SR-GNN (Wu et al., AAAI 2019): a gated network on the graph of each input, then an attention readout."""

import torch
from torch import Tensor, nn

from cdrec.data.history import History
from cdrec.graph.transitions import SessionGraphs
from cdrec.models.layers import beside, take
from cdrec.models.sequence import Prefixes, SequenceModel, Shape, embed
from cdrec.nn.dropout import dropout
from cdrec.nn.mlp import Dense
from cdrec.nn.recurrent import GatedUpdate
from cdrec.nn.softmax import Output


class SRGNN(SequenceModel):
    """A gated graph network over the transitions of a prefix, with an attention readout.

    v' = GRU([predecessors' mean of W_in v; successors' mean of W_out v] + b, v)
    whole = sum_t (q . sigmoid(W_1 v_last + W_2 v_t)) v_t
    score(i) = e_i . W [whole; v_last]
    """

    def __init__(self, history: History, shape: Shape, *, layers: int) -> None:
        super().__init__(history, shape)
        dim = shape.dim
        self.layers = layers
        self.table = nn.Parameter(torch.empty(self.n_items, dim))
        self.incoming, self.outgoing, self.of_last, self.of_each = (Dense(dim, dim) for _ in range(4))
        self.message_bias = nn.Parameter(torch.empty(2 * dim))
        self.attention = nn.Parameter(torch.empty(dim))
        self.cell = GatedUpdate(2 * dim, dim)
        self.join = Dense(2 * dim, dim)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(dim**-0.5), dim**-0.5)

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        """Each prefix's session vector. A graph is not causal, so each prefix gets its own."""
        prefix, slot = (torch.arange(items.shape[1]) <= at.slot[:, None]).nonzero().unbind(1)
        graphs = SessionGraphs.of(prefix, items[at.row[prefix], slot], self.table.device)
        nodes = dropout(embed(self.table, graphs.item), self.shape.dropout, self.training)
        for _ in range(self.layers):
            messages = (
                graphs.successors.reversed.mean(self.incoming(nodes)),
                graphs.successors.mean(self.outgoing(nodes)),
            )
            nodes = self.cell(torch.cat(messages, dim=1).add_(self.message_bias), nodes)
        events = take(nodes, graphs.node)
        last = take(events, (at.slot + 1).cumsum(0) - 1)
        weights = self.of_each(events).add_(take(self.of_last(last), prefix)).sigmoid_() @ self.attention
        whole = torch.zeros_like(last).index_add_(0, beside(prefix, last), events * weights[:, None])
        return self.join(torch.cat([whole, last], dim=1))

    def outputs(self) -> list[Output]:
        return self.tied(self.table)
