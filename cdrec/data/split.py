"""The parts of a dataset that a row can belong to."""

from enum import IntEnum


class Split(IntEnum):
    TRAIN = 0
    VALID = 1
    TEST = 2
    WITHHELD = 3  # source events later than the user's held-out target event, and the events of an update
    VALID_INPUT = 4  # the rest of a held-out window: a model's input, and never trained on
    TEST_INPUT = 5


type Splits = tuple[Split, ...]
SPLIT_NAMES = [split.name.lower() for split in Split]
BEFORE_VALID = (Split.TRAIN, Split.VALID_INPUT)
BEFORE_TEST = (*BEFORE_VALID, Split.VALID, Split.TEST_INPUT)
EVERYTHING = tuple(Split)
