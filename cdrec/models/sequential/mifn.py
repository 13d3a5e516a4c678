"""MIFN (Ma et al., TKDD 2022): pi-Net without roles, mixed with a choice among the nodes of a knowledge subgraph."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.data.history import DOMAINS, Domain, History, Interactions
from cdrec.data.sequences import PADDING, Sequences
from cdrec.models.base import Scorer, SequenceBatch
from cdrec.models.layers import beside, table, take
from cdrec.models.sequence import Prefixes, Shape, embed
from cdrec.models.sequential.encoders import EncoderName
from cdrec.models.sequential.pinet import FilterBridge
from cdrec.models.sequential.subgraphs import KnowledgeGraph, Subgraphs
from cdrec.models.sequential.two_flows import TwoFlows
from cdrec.nn.attention import masked_softmax
from cdrec.nn.dropout import dropout
from cdrec.nn.linear import linear
from cdrec.nn.mlp import Dense
from cdrec.nn.recurrent import GatedUpdate
from cdrec.nn.softmax import cross_entropies

_IMPOSSIBLE = -1e4  # a log-probability of zero that keeps gradients finite
_SAMPLED_CASES = 500


class NodeScores(nn.Module):
    """Additive attention logits of a subgraph's nodes for a state, `v . tanh(W h + U e_n)`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.of_state = Dense(dim, dim, bias=False)
        self.of_node = Dense(dim, dim, bias=False)
        self.merit = table(dim, 1)

    def forward(self, state: Tensor, nodes: Tensor) -> Tensor:
        return ((self.of_node(nodes) + self.of_state(state)[:, None]).tanh_() @ self.merit).squeeze(2)


class KnowledgeFlow(nn.Module):
    """MIFN's knowledge transfer unit: one gated graph convolution, with separate messages from each domain's nodes."""

    def __init__(self, dim: int, relations: int) -> None:
        super().__init__()
        self.own_attention = NodeScores(dim)
        self.other_attention = NodeScores(dim)
        self.gate_of_states = Dense(2 * dim, dim)
        self.gate_of_node = Dense(dim, dim, bias=False)
        self.own_message = Dense(dim, dim)
        self.other_message = Dense(dim, dim)
        self.affinity = table(1, dim)
        self.own_maps, self.other_maps = (nn.ModuleList(Dense(dim, dim) for _ in range(relations)) for _ in range(2))
        self.cell = GatedUpdate(2 * relations * dim, dim)

    def forward(self, graphs: Subgraphs, nodes: Tensor, is_own: Tensor, state: Tensor, sent: Tensor) -> Tensor:
        """The subgraphs' node vectors after one round of messages.

        Own nodes are those in the domain of the latest event, whose encoder and transfer states are given.
        """
        is_other = ~is_own & (graphs.entities != PADDING)
        own_weight = masked_softmax(self.own_attention(state, nodes), is_own)[..., None]
        other_weight = masked_softmax(self.other_attention(sent, nodes), is_other)[..., None]
        gate = (self.gate_of_node(nodes) + self.gate_of_states(torch.cat([state, sent], dim=1))[:, None]).sigmoid_()
        own_nodes = nodes * is_own[..., None]
        crossing = (nodes * self.affinity * is_other[..., None]) @ (own_nodes.mT @ own_nodes)
        own = self.own_message(own_weight * gate * nodes).flatten(0, 1)
        other = (self.other_message(other_weight * (1 - gate) * nodes) + crossing).flatten(0, 1)
        gathered = [
            edges.sum(torch.cat([own_map(own), other_map(other)], dim=1))
            for edges, own_map, other_map in zip(graphs.relations, self.own_maps, self.other_maps, strict=True)
        ]
        return self.cell(torch.cat(gathered, dim=1).relu_(), nodes.flatten(0, 1)).view_as(nodes)


class GraphChoice(NamedTuple):
    """The graph mode's log-probabilities: `log(k P_graph)` for each node, and `log(1 - k)` for the sequence mode."""

    entities: Tensor
    of_nodes: Tensor
    of_sequence: Tensor


class MIFN(TwoFlows):
    """A mixture of pi-Net's prediction and a choice among the items of the input's knowledge subgraph.

        P(i) = (1 - k) P_sequence(i) + k P_graph(i)
        P_graph = softmax over the subgraph's items of the domain of v . tanh(W state + U node_i)
        k = sigmoid(w . [state; transferred state; the sum of those nodes] + b)

    In training, `-log(1 - k)` is added to the loss where the subgraph lacks the answer.
    """

    def __init__(
        self,
        history: History,
        shape: Shape,
        encoder: EncoderName,
        graph: KnowledgeGraph,
        *,
        nodes: int,
        graph_targets: float,
    ) -> None:
        n_items = sum(history[domain].n_items for domain in DOMAINS)
        super().__init__(history, shape, encoder, lambda: FilterBridge(shape.dim, roles=1), graph.size - n_items)
        self.graph = graph
        self.nodes = nodes
        self.graph_targets = graph_targets
        self.knowledge = KnowledgeFlow(shape.dim, len(graph.relations))
        self.choosers = nn.ModuleList(NodeScores(shape.dim) for _ in DOMAINS)
        self.switches = nn.ModuleList(Dense(3 * shape.dim, 1) for _ in DOMAINS)

    def _recent(self, items: Tensor, at: Prefixes) -> np.ndarray:
        """Each prefix's last items, which take up to half of its subgraph."""
        count = min(items.shape[1], self.nodes // 2)
        slots = (at.slot[:, None] - count + 1).clamp(min=0) + torch.arange(count)
        return items[at.row[:, None], slots].masked_fill(slots > at.slot[:, None], PADDING).numpy()

    def graph_choice(
        self, items: Tensor, at: Prefixes, last: list[Tensor], sent: list[Tensor], domain: Domain
    ) -> GraphChoice:
        side = DOMAINS.index(domain)
        graphs = self.graph.subgraphs(self._recent(items, at), self.nodes, self.table.device)
        in_source, in_target = (self.in_domain(graphs.entities, each) for each in DOMAINS)
        ends_in_target = beside(self.in_domain(items[at.row, at.slot], "target")[:, None], self.table)
        is_own, *latest = (pair[1].where(ends_in_target, pair[0]) for pair in ([in_source, in_target], last, sent))
        nodes = self.knowledge(graphs, embed(self.table, graphs.entities), is_own, *latest)
        is_candidate = (in_source, in_target)[side]
        log_probabilities = (
            self.choosers[side](last[side], nodes).masked_fill(~is_candidate, _IMPOSSIBLE).log_softmax(1)
        )
        evidence = torch.cat([last[side], sent[1 - side], (nodes * is_candidate[..., None]).sum(1)], dim=1)
        switch = self.switches[side](evidence).masked_fill(~is_candidate.any(1, keepdim=True), _IMPOSSIBLE)
        return GraphChoice(
            graphs.entities.masked_fill(~is_candidate, PADDING),
            log_probabilities + F.logsigmoid(switch),
            F.logsigmoid(-switch),
        )

    def scorer(self, domain: Domain, history: History) -> Scorer:
        return self.after_latest(domain, history, partial(self.scores, domain=domain))

    def scores(self, items: Tensor, at: Prefixes, domain: Domain) -> Tensor:
        """The log-probabilities of all items of the domain, for each prefix."""
        last, sent = self.flows_at(items, at)
        choice = self.graph_choice(items, at, last, sent, domain)
        scores = linear(self.joined(last, sent, at), *self.outputs()[DOMAINS.index(domain)]).log_softmax(1)
        scores += choice.of_sequence
        row, place = (choice.entities != PADDING).nonzero().unbind(1)
        item = choice.entities[row, place] - self.n_source * (domain == "target")
        scores[row, item] = torch.logaddexp(scores[row, item], choice.of_nodes[row, place])
        return scores

    def _with_graph(self, batch: SequenceBatch, at: Prefixes) -> Tensor:
        """A random mask of the prefixes that get a subgraph in this step.

        A subgraph costs far more than the rest of a prediction, so only a few get one.
        """
        priorities = torch.rand(len(at.row))
        if self.graph.learners is not None:
            priorities *= torch.from_numpy(self.graph.learners[batch.user.numpy()])[at.row]
        best = priorities.topk(min(len(priorities), max(1, round(self.graph_targets * len(batch.user))))).indices
        return torch.zeros_like(at.in_target).index_fill_(0, best, True) & (priorities > 0)

    def loss(self, batch: SequenceBatch) -> Tensor:
        items, at, targets = self.examples(batch)
        last, sent = self.flows_at(items, at)
        with_graph = self._with_graph(batch, at)
        states = dropout(self.joined(last, sent, at), self.shape.dropout, self.training)
        total = self.next_item_loss(states, targets.masked_fill(with_graph, PADDING))
        for domain, output, first in zip(DOMAINS, self.outputs(), (0, self.n_source), strict=True):
            if len(rows := (with_graph & self.in_domain(targets, domain)).nonzero()[:, 0]):
                own_last, own_sent = ([take(part, rows) for part in parts] for parts in (last, sent))
                choice = self.graph_choice(items, at.select(rows), own_last, own_sent, domain)
                answers = beside(targets[rows], states)
                plain = cross_entropies(take(states, rows), output, answers - first, self.shape.sampled_softmax)
                is_answer = choice.entities == answers[:, None]
                away = choice.of_sequence[:, 0]
                in_graph = choice.of_nodes.masked_fill(~is_answer, _IMPOSSIBLE).amax(1)
                penalty = (away.exp() + 1e-4).log() * ~is_answer.any(1)
                total = total - (torch.logaddexp(in_graph, away - plain) + penalty).sum()
        return total / batch.usual_targets

    def share_in_subgraph(self, held_out: Interactions, domain: Domain, history: History) -> float:
        """The share of held-out items that lie in their input's subgraph. Near zero, the model is pi-Net."""
        users = held_out.user[:_SAMPLED_CASES]
        answers = held_out.item[:_SAMPLED_CASES, None]
        inputs = Sequences.of(history).latest(users, min(self.shape.max_length, self.nodes // 2))
        entities = self.graph.entities_around(inputs, self.nodes)
        return float((entities == answers + self.n_source * (domain == "target")).any(1).mean())
