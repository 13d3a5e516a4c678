"""GRU4Rec (Hidasi et al., ICLR 2016), in its full-softmax variant with a tied output."""

from torch import Tensor

from cdrec.data.history import History
from cdrec.models.layers import table
from cdrec.models.sequence import Prefixes, SequenceModel, Shape, embed
from cdrec.nn.mlp import Dense
from cdrec.nn.recurrent import Recurrent
from cdrec.nn.softmax import Output


class GRU4Rec(SequenceModel):
    """A GRU over the mixed sequence: `score(i) = e_i . (W GRU(e_1 ... e_t) + b)`."""

    def __init__(self, history: History, shape: Shape, *, state_size: int) -> None:
        super().__init__(history, shape)
        self.table = table(self.n_items, shape.dim)
        self.encoder = Recurrent(shape.dim, state_size, shape.dropout)
        self.narrow = Dense(state_size, shape.dim)

    def states(self, items: Tensor, at: Prefixes) -> Tensor:
        return self.narrow(at.of(self.encoder(embed(self.table, items))))

    def outputs(self) -> list[Output]:
        return self.tied(self.table)
