"""Settings of recipes. A field's annotation carries its help text and limits; one name serves every model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args, get_origin, get_type_hints

from cdrec.errors import CdrecError
from cdrec.spelling import flag_of
from cdrec.training.search import Range, Space


class Role(Enum):
    """What cdrec itself does with a setting. It goes by this, and never by a setting's name."""

    SOURCE_SWITCH = auto()  # off or 0 means that the source is not read
    STORED_RUN = auto()  # the folder of a run whose weights are reused
    PRETRAINING = auto()  # it matters only if the source is read
    WEIGHT_DECAY = auto()
    ITEM_RATE = auto()  # the learning rate of `Model.item_parameters`
    WEIGHT_AVERAGING = auto()


@dataclass(frozen=True)
class Option:
    help: str = ""
    least: float = -math.inf
    most: float = math.inf
    role: Role | None = None


Epochs = Annotated[int, Option("Most epochs of each training stage.", 1)]
Patience = Annotated[
    int | None,
    Option("Epochs without a gain that end a stage. Unless set: 10 (sequence models: 3), or 300 steps if longer.", 1),
]
BatchSize = Annotated[
    int | None,
    Option("Positive examples in a step. Unless set: 1,024, or what makes an epoch 64 steps if that is more.", 1),
]
Sequences = Annotated[
    int | None, Option("Sequences in a step. Unless set: 64 (SR-GNN: 32), growing with large data.", 1)
]
WeightDecay = Annotated[float, Option("L2 penalty on every weight.", 0, role=Role.WEIGHT_DECAY)]
Heads = Annotated[int, Option("Attention heads.", 1)]
Blocks = Annotated[int, Option("Attention blocks.", 1, 64)]
TiedOutput = Annotated[bool, Option("Score items by their input vectors, and not by an output layer of their own.")]
SourceWeight = Annotated[float, Option("The source domain's share of the loss.", 0, 1, Role.SOURCE_SWITCH)]
MapWidth = Annotated[int, Option("The map's hidden layer. 0 makes the map a matrix.", 0, 4096)]
MapUsers = Annotated[Literal["cold", "all"], Option("Map the users without target rows, or all that the source knows.")]
KlWeight = Annotated[float, Option("Weight of all KL terms.", 0)]
Hops = Annotated[int, Option("Blocks of two hops.", 1, 64)]
Roles = Annotated[int, Option("People who are taken to share an account.", 1, 64)]
SequenceEncoder = Annotated[Literal["gru", "attention"], Option("The encoder of each domain's events.")]
LearningRate = Annotated[float, Option("Adam's learning rate.", 0)]
ValidUsers = Annotated[int, Option("Most users that early stopping ranks after an epoch.", 1)]
Dim = Annotated[int, Option("Size of the user and item vectors.", 1, 4096)]
Layers = Annotated[int, Option("Graph layers.", 0, 64)]
Hidden = Annotated[tuple[int, ...], Option("Widths of the hidden layers, such as 32,16,8.", 1, 4096)]
TrainNegatives = Annotated[int, Option("Negatives drawn for each positive in training.", 1, 1000)]
L2 = Annotated[float, Option("Weight of the squared norm of the batch's vectors.", 0)]
Dropout = Annotated[float, Option("Share of hidden values dropped in training.", 0, 0.99)]
ContrastWeight = Annotated[float, Option("Weight of InfoNCE beside BPR.", 0)]
DropRate = Annotated[float, Option("Share of the graph that a view drops.", 0, 0.99)]
Temperature = Annotated[float, Option("Temperature of InfoNCE.", 0.001)]
Pretrain = Annotated[bool, Option("Start from user vectors trained on the source domain.", role=Role.SOURCE_SWITCH)]
UseSource = Annotated[bool, Option("Learn from the source domain's interactions too.", role=Role.SOURCE_SWITCH)]
UseContent = Annotated[bool, Option("Learn from items' text, attributes and vectors, where the dataset has them.")]
UseLinks = Annotated[bool, Option("Use the dataset's item links. They can reflect held-out purchases.")]
Prune = Annotated[
    bool | None, Option("Walk along the strongest edges alone, at a cost that stays flat. Unless set: on large data.")
]
PaperLinks = Annotated[
    bool | None,
    Option("Use the dataset's item links. Unless set: not under a split by time, since links have no dates."),
]
AverageWeights = Annotated[
    bool, Option("Validate and keep the mean of an epoch's weights.", role=Role.WEIGHT_AVERAGING)
]
PretrainEpochs = Annotated[
    int | None, Option("Most epochs on the source domain.  [default: --epochs]", 1, role=Role.PRETRAINING)
]
PretrainRate = Annotated[float, Option("Adam's learning rate on the source domain.", 0, role=Role.PRETRAINING)]
Pretrained = Annotated[
    str | None, Option("Reuse the pre-trained encoder of the run in this folder.", role=Role.STORED_RUN)
]
ItemRate = Annotated[
    float, Option("The learning rate of the item vectors, each of which is seldom seen.", 0, role=Role.ITEM_RATE)
]


class Setting(NamedTuple):
    name: str
    kind: Any
    option: Option
    default: Any


@dataclass(frozen=True)
class TrainingSettings:
    """What the training loop reads. A recipe's `Settings` extends it, and may change these defaults."""

    epochs: Epochs = 200
    patience: Patience = None
    batch_size: BatchSize = None
    lr: LearningRate = 0.003
    valid_users: ValidUsers = 5000

    patient_epochs: ClassVar[int] = 10  # the least patience, unless that is set

    @classmethod
    def describe(cls) -> Iterator[Setting]:
        hints = get_type_hints(cls, include_extras=True)
        for field in fields(cls):
            hint = hints[field.name]
            kind, option = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, Option())
            yield Setting(field.name, kind, option, field.default)

    @classmethod
    def names_of(cls, *roles: Role) -> list[str]:
        return [setting.name for setting in cls.describe() if setting.option.role in roles]

    def value_of(self, role: Role, default: Any = None) -> Any:
        """The value of the setting that has this role, if there is one."""
        return next((vars(self)[name] for name in self.names_of(role)), default)

    @property
    def uses_source(self) -> bool:
        """Whether the source is read: true unless a setting switches it off, or a recipe says otherwise."""
        return any([vars(self)[name] for name in self.names_of(Role.SOURCE_SWITCH)] or [True])

    @property
    def needs_source(self) -> bool:
        """Whether the recipe cannot run on a target alone."""
        return False

    @property
    def serves_new_users(self) -> bool:
        """Whether a user without target rows gets a meaningful ranking."""
        return self.uses_source

    def __post_init__(self) -> None:
        for name, kind, option, _ in self.describe():
            value = vars(self)[name]
            flag = flag_of(name)
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise CdrecError(f"{flag} must be one of {', '.join(map(str, get_args(kind)))}, not {value!r}.")
            for number in value if isinstance(value, tuple) else [value]:
                if isinstance(number, int | float) and not (
                    math.isfinite(number) and option.least <= number <= option.most
                ):
                    limits = f"at least {option.least}" + (
                        f" and at most {option.most}" if option.most < math.inf else ""
                    )
                    raise CdrecError(f"{flag} must be {limits}, not {number}.")


@dataclass(frozen=True)
class PretrainingSettings(TrainingSettings):
    """The settings of recipes that first train a graph encoder on the source domain."""

    dim: Dim = 64
    layers: Layers = 3
    pretrain_epochs: PretrainEpochs = None
    pretrain_lr: PretrainRate = 0.01
    pretrained: Pretrained = None

    @property
    def needs_source(self) -> bool:
        return self.uses_source

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pretrained and not self.uses_source:
            raise CdrecError("--pretrained needs --pretrain.")


@dataclass(frozen=True)
class SequenceSettings(TrainingSettings):
    """The settings of recipes that predict the next item."""

    batch_size: Sequences = None
    lr: LearningRate = 0.001
    item_lr: ItemRate = 0.005
    average_weights: AverageWeights = True
    dim: Dim = 64
    max_length: Annotated[int, Option("The latest events that a model reads.", 1, 1000)] = 50
    dropout: Dropout = 0.3
    weight_decay: WeightDecay = 0.0
    sampled_softmax: Annotated[
        int | None, Option("Train against this many sampled items, for a large catalogue.  [default: all items]", 1)
    ] = None

    patient_epochs = 3


@dataclass(frozen=True)
class AttentionSettings(SequenceSettings):
    """The settings of sequence recipes with several attention heads."""

    heads: Heads = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % self.heads:
            raise CdrecError(f"--heads {self.heads} must divide --dim {self.dim}.")


SEQUENCE_SEARCH: Space = {
    "lr": Range(0.0003, 0.003, log=True),
    "item_lr": Range(0.001, 0.02, log=True),
    "dropout": Range(0.1, 0.7),
    "weight_decay": [0, 0.000001, 0.00001, 0.0001],
}
