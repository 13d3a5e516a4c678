"""SASRec (Kang and McAuley, ICDM 2018): causal self-attention."""

from torch import Tensor

from cdrec.data.history import History
from cdrec.models.layers import table
from cdrec.models.sequence import OutputLayers, Prefixes, SequenceModel, Shape, embed
from cdrec.nn.attention import SelfAttention
from cdrec.nn.softmax import Output


class SASRec(SequenceModel):
    """Causal self-attention over the mixed sequence: `score(i) = e_i . Attention(e_1 ... e_t)`."""

    def __init__(self, history: History, shape: Shape, *, blocks: int, heads: int, tied: bool = True) -> None:
        super().__init__(history, shape)
        self.table = table(self.n_items, shape.dim)
        self.encoder = SelfAttention(shape.dim, shape.max_length, shape.dropout, blocks, heads)
        self.output_layers = None if tied else OutputLayers(history, shape.dim)

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        return at.of(self.encoder(embed(self.table, items)))

    def outputs(self) -> list[Output]:
        return self.output_layers() if self.output_layers else self.tied(self.table)
