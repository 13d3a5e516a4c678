"""Sequence layers as their equations read, on one prefix at a time."""

import torch
from torch.nn import functional as F

from cdrec.data.history import DOMAINS
from cdrec.models.sequential.psjnet import SplitJoinBridge


def gru(layer, inputs):
    """Every state, after the zero state."""
    states = [torch.zeros(layer.gru.hidden_size)]
    weights = layer.gru.all_weights[0]
    for x in inputs:
        states.append(torch.gru_cell(x[None], states[-1][None], *weights)[0])
    return states


def attention(stack, inputs):
    dim = inputs.shape[1]
    if not len(inputs):
        return torch.zeros(1, dim)
    x = dim**0.5 * inputs + stack.positions[: len(inputs)]
    for block in stack.blocks:
        normed = block.before_attention(x)
        heads = (
            part.view(len(x), block.heads, -1).transpose(0, 1)
            for part in (block.query(normed), block.key(x), block.value(x))
        )
        attended = F.scaled_dot_product_attention(*heads, is_causal=True).transpose(0, 1).flatten(1)
        x = block.before_network(normed + block.projection(attended))
        x = x + block.outer(block.inner(x).relu())
    return torch.cat([torch.zeros(1, dim), stack.norm(x)])


def plain_flows(model, prefix):
    """Each domain's last state and what it sends."""

    def domain_of(item):
        return DOMAINS[item >= model.n_source]

    def own(items, domain):
        return [item for item in items if domain_of(item) == domain]

    states = []
    for encoder, domain in zip(model.encoders, DOMAINS, strict=True):
        states.append(list((gru if hasattr(encoder, "gru") else attention)(encoder, model.table[own(prefix, domain)])))
    sent = []
    for side, bridge in enumerate(model.bridges):
        others = states[1 - side]
        places = [at for at, item in enumerate(prefix) if domain_of(item) == DOMAINS[side]]
        events = [
            (x, others[len(own(prefix[:at], DOMAINS[1 - side]))])
            for x, at in zip(states[side][1:], places, strict=True)
        ]
        sent.append((plain_split_join if isinstance(bridge, SplitJoinBridge) else plain_filter)(bridge, events, others))
    return [part[-1] for part in states], sent


def gate_and_candidate(bridge, x, y, state, role):
    mixed = bridge.of_event(x) + state @ bridge.of_state + role @ bridge.of_role
    return (mixed[: len(x)] + bridge.of_other(y)).sigmoid(), mixed[len(x) :].tanh()


def plain_filter(bridge, events, others):
    states = [torch.zeros_like(others[0])]
    for x, y in events:
        parts = [gate_and_candidate(bridge, x, y, states[-1], role) for role in bridge.roles]
        states.append(sum(f * states[-1] + (1 - f) * c for f, c in parts) / len(parts))
    return gru(bridge.transfer, states[1:])[-1]


def plain_split_join(bridge, events, others):
    if not events:
        return torch.zeros_like(others[0])
    steps = [[torch.zeros_like(others[0])] * len(bridge.roles)]
    for x, y in events:
        parts = [gate_and_candidate(bridge, x, y, u, role) for u, role in zip(steps[-1], bridge.roles, strict=True)]
        recalled = sum(v * (u @ bridge.idle_of_state) for u, v in zip(steps[-1], bridge.idle_of_role, strict=True))
        idle = (bridge.idle_of_events(torch.cat([x, y])) + recalled).sigmoid()
        total = idle + sum(f for f, _ in parts)
        steps.append([f / total * c + idle / total * u for (f, c), u in zip(parts, steps[-1], strict=True)])

    def join(weights, vectors):
        logits = [max(weights.flatten() @ torch.cat([y, v, y * v]) for y in others[1:] or others) for v in vectors]
        return torch.stack(logits).softmax(0) @ torch.stack(vectors)

    return join(
        bridge.over_roles,
        [join(bridge.over_time, gru(bridge.transfer, role)[1:]) for role in zip(*steps[1:], strict=True)],
    )


def post_norm_attention(layer, x):
    """By torch's own multi-head attention."""
    later = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
    theirs = torch.nn.MultiheadAttention(x.shape[1], layer.heads)
    weights = {"in_proj_weight": layer.inputs.weight, "in_proj_bias": layer.inputs.bias}
    weights |= {f"out_proj.{name}": each for name, each in layer.projection.named_parameters()}
    return layer.norm(x + torch.func.functional_call(theirs, weights, (x, x, x), {"attn_mask": later})[0])


def plain_abxi(model, prefix, own_items, side):
    def swiglu(network, h):
        first, second = network.inner.weight.chunk(2)
        return network.outer.weight @ (F.silu(second @ h) * (first @ h))

    def adapted(residual, network, h):
        ((down, up),) = residual.own
        return residual.norm(h + swiglu(network, h) + up.weight @ down.weight @ h)

    def encoded(items, residual):
        attended = post_norm_attention(model.attention, model.table[items] + model.positions[: len(items)])
        return adapted(residual, model.network, attended[-1])

    own = encoded(own_items, model.own[side]) if own_items else torch.zeros(model.shape.dim)
    specific = model.specific[side]
    invariant = adapted(model.invariant[side], model.invariant_network, encoded(prefix, model.mixed))
    return (invariant + specific.norm(own + swiglu(specific.own[0], own))) / 0.75


def plain_unisrec(model, prefix, with_ids=True):
    """The prefix's direction, and every item's."""
    experts = model.experts
    vectors = torch.stack(
        [
            sum(
                gate * weight @ (text - shift)
                for gate, weight, shift in zip(
                    (experts.gates @ text).softmax(0), experts.weights, experts.shifts, strict=True
                )
            )
            for text in model.text
        ]
    )
    vectors = vectors + model.table * with_ids
    x = model.first[0](vectors[prefix] + model.positions[: len(prefix)])
    for block in model.blocks:
        x = post_norm_attention(block.attention, x)
        x = block.norm(x + block.network[2](F.gelu(block.network[0](x))))
    return x[-1] / x[-1].norm(), F.normalize(vectors)
