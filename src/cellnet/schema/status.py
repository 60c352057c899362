"""The status codes in a compiled workbook's cells. Stored workbooks depend on their values."""

from enum import IntEnum

NO_PREDICTION = "?"  # only displayed, since a label may be the same text


class InputStatus(IntEnum):
    """Whether the input of the front sheet gets a prediction."""

    OK = 0
    EMPTY = 1
    INVALID = 2
    UNKNOWN_SAMPLE = 3
    UNKNOWN_EPOCH = 4


class FieldStatus(IntEnum):
    """The result of validating one value of a record, from best to worst. From MISSING on, it gets no prediction."""

    OK = 0
    IMPUTED = 1
    OUT_OF_RANGE = 2
    MISSING = 3
    NOT_A_NUMBER = 4
    UNKNOWN_CATEGORY = 5
