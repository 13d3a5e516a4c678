"""GAT (Veličković et al., ICLR 2018) with one head, read out as the mean of its layers."""

from torch import Tensor, nn
from torch.nn import functional as F

from cdrec.graph.interactions import InteractionGraph
from cdrec.models.graph.encoder import Encoder
from cdrec.models.layers import table, take
from cdrec.nn.linear import linear

SLOPE = 0.2


class GAT(Encoder):
    """Graph attention with one head. The output is the mean of the layers.

    alpha_ij = softmax over i's neighbours j of LReLU(a_sender . W e_j + a_receiver . W e_i)
    e_i' = ELU(W sum_j alpha_ij e_j)
    """

    def __init__(self, layers: int, dim: int) -> None:
        super().__init__(layers)
        self.maps = nn.ParameterList(table(dim, dim) for _ in range(layers))
        self.attention = nn.ParameterList(table(dim, 2) for _ in range(layers))  # for the sender and the receiver

    def gather(self, layer: int, graph: InteractionGraph, table: Tensor, rows: Tensor | None) -> Tensor:
        """The attention-weighted sum of the neighbours. `W` is linear, so `update` can apply it after the sum."""
        as_sender, as_receiver = (table @ (self.maps[layer].T @ self.attention[layer])).unbind(1)
        edges = graph.adjacency
        logits = F.leaky_relu(take(as_sender, edges.senders) + take(as_receiver, edges.receivers), SLOPE)
        gathered = edges.sum(table, edges.softmax(logits))
        return gathered if rows is None else take(gathered, rows)

    def update(self, layer: int, gathered: Tensor, own: Tensor) -> Tensor:
        return F.elu_(linear(gathered, self.maps[layer]))
