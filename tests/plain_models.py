"""Models as their equations read, on torch's own sparse products. They share weights with ours, and no code."""

import torch
from scipy import sparse
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from cdrec.data.history import DOMAINS


def assert_same_function(ours, plain, *inputs):
    """Two outputs agree in their values, and in their gradients with respect to `inputs`."""
    weights = torch.randn(ours.shape)
    results = ([y, *torch.autograd.grad((y * weights).sum(), inputs, materialize_grads=True)] for y in (ours, plain))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5, check_dtype=False)


def row_normalised(matrix):
    entries = matrix.tocoo()
    values = torch.from_numpy(1 / matrix.sum(axis=1)[entries.row]).float()
    places = torch.stack([torch.from_numpy(entries.row), torch.from_numpy(entries.col)])
    return torch.sparse_coo_tensor(places, values, matrix.shape, check_invariants=True).coalesce()


def affine(layer, x):
    return F.linear(x, layer.weight, layer.bias)


def labelled_bce(scores):
    positive = scores[:, 0]
    negative = scores[:, 1:]
    return F.binary_cross_entropy_with_logits(positive, torch.ones_like(positive)) + F.binary_cross_entropy_with_logits(
        negative, torch.zeros_like(negative)
    )


class PlainPPGN:
    def __init__(self, model, history):
        owned = history.pooled(DOMAINS)
        adjacency = sparse.block_array([[None, owned], [owned.T, None]]) + sparse.eye_array(sum(owned.shape))
        self.model = model
        self.means = row_normalised(adjacency.tocsr())

    def loss(self, batch):
        model = self.model
        layers = [self.model.table]
        total = 0
        for convolution in model.convolutions:
            layer = F.leaky_relu(affine(convolution, self.means @ layers[-1]), 0.2)
            layers.append(F.dropout(layer, model.dropout, model.training))
        nodes = torch.cat(layers, dim=1)
        for side, domain in enumerate(DOMAINS):
            has_rows = batch.share[:, side, 0] > 0
            items = nodes[batch.items[has_rows, side] + model.graph.first_item[domain]]
            labels = batch.labels[has_rows, side]
            x = torch.cat([nodes[batch.user[has_rows], None].expand_as(items), items], dim=2)
            *hidden, output = model.towers[domain]
            for layer in hidden:
                x = F.dropout(affine(layer, x).relu(), model.dropout, model.training)
            total = total + F.binary_cross_entropy_with_logits(affine(output, x)[..., 0], labels, 1 + 4 * labels)
        return total


class PlainDisenCDR:
    def __init__(self, model, history, noise=torch.randn_like):
        self.model = model
        self.noise = noise
        self.to_users = {domain: row_normalised(history[domain].matrix) for domain in DOMAINS}
        self.to_items = {domain: row_normalised(history[domain].matrix.T.tocsr()) for domain in DOMAINS}
        source, target = (torch.from_numpy(history[domain].user_degree[:, None]) for domain in DOMAINS)
        self.k = source / (source + target)

    def drop(self, x):
        return F.dropout(x, self.model.dropout, self.model.training)

    def block(self, block, out, back, x):
        middle = F.leaky_relu(out @ (x @ block.out.weight.T) + block.out.bias, 0.1)
        heads = zip(block.joins, *(each.chunk(len(block.joins)) for each in block.back.parameters()), strict=True)
        return [
            affine(join, torch.cat([F.leaky_relu(back @ (middle @ weight.T) + bias, 0.1), x], 1))
            for join, weight, bias in heads
        ]

    def encode(self, encoder, out, back, x, drops_last=True):
        for block in encoder.blocks[:-1]:
            x = self.block(block, out, back, self.drop(x))[0].relu()
        return self.normal(*self.block(encoder.blocks[-1], out, back, self.drop(x) if drops_last else x))

    def normal(self, mean, raw):
        return Normal(mean, 0.1 + 0.9 * F.softplus(raw), validate_args=False)

    def shared(self):
        sides = self.model.sides
        x = {domain: side.shared_users for domain, side in sides.items()}
        last = len(sides["source"].shared_blocks) - 1
        for layer in range(last + 1):
            source, target = (
                self.block(
                    side.shared_blocks[layer],
                    self.to_items[domain],
                    self.to_users[domain],
                    x[domain] if layer == last else self.drop(x[domain]),
                )
                for domain, side in sides.items()
            )
            x = dict.fromkeys(DOMAINS, self.k * source[0].relu() + (1 - self.k) * target[0].relu())
        return self.normal(*(self.k * one + (1 - self.k) * other for one, other in zip(source, target, strict=True)))

    def specific(self, domain):
        side = self.model.sides[domain]
        to_items = self.to_items[domain]
        to_users = self.to_users[domain]
        users = self.encode(side.of_users, to_items, to_users, side.users)
        return users, self.encode(side.of_items, to_users, to_items, side.items)

    def loss(self, batch):
        def kl(own, other=None):
            return kl_divergence(own, other or Normal(0.0, 1.0)).sum(1).mean()

        def sample(normal):
            return normal.mean + normal.stddev * self.noise(normal.mean)

        model = self.model
        shared = self.shared()
        total = model.kl_weight * (1 - model.beta) * kl(shared)
        for domain, side in model.sides.items():
            users, items = self.specific(domain)
            user, chosen = batch[domain]
            auxiliary = self.encode(side.auxiliary, self.to_items[domain], self.to_users[domain], side.users, False)
            scores = ((sample(shared) + sample(users))[user, None] * sample(items)[chosen]).sum(-1)
            divergence = kl(users) + kl(items) + model.beta * kl(shared, auxiliary)
            total = total + labelled_bce(scores) + model.kl_weight * divergence
        return total


def aggregate(aggregator, user, vectors, is_real):
    own = aggregator.users[user]
    logits = torch.zeros(is_real.shape)
    if aggregator.keys:
        logits = torch.einsum("ud,usd->us", own, affine(aggregator.keys, vectors).tanh())
    weights = logits.masked_fill(~is_real, -1e9).softmax(1) * is_real
    history = affine(aggregator.output, torch.einsum("us,usd->ud", weights, vectors))
    return aggregator.own_share * own + (1 - aggregator.own_share) * history


def unicdr_loss(model, batch):
    def drop(x):
        return F.dropout(x, model.dropout, model.training)

    total = 0
    for side, (domain, other) in enumerate((DOMAINS, DOMAINS[::-1])):
        user, items = batch[domain]
        own = model.histories[domain].masked(user, items[:, 0])
        foreign = model.histories[other].masked(user)
        x = drop(aggregate(model.aggregators[domain], user, model.items[own.items], own.is_real))
        y = drop(aggregate(model.aggregators["shared"], user, model.items[foreign.items], foreign.is_real))
        prediction = labelled_bce(((x + y)[:, None] * drop(model.items[model.slices[domain]][items])).sum(-1))
        same, another = (
            ((each @ model.critics[domain].weight) * y).sum(1) + model.critic_biases[side] for each in (x, x.roll(1, 0))
        )
        contrast = (F.softplus(-same) + F.softplus(another)).mean()
        total = total + model.prediction_weight * prediction + (1 - model.prediction_weight) * contrast
    return total
