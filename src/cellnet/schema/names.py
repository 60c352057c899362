"""The defined names through which users, the runtime and the verifier find a compiled workbook's cells."""

import re

INPUT = "input"
INPUT_STATUS = "input_status"  # an `InputStatus`
STATUS = "status"  # the localized message on the front sheet
SAMPLE = "sample"
EPOCH = "epoch"

OUTPUT = "output"
PREDICTION = "prediction"
LABELS = "labels"
SCORES = "scores"  # the displayed score of each label

COLUMN_NAMES = "column_names"
COLUMN_CATEGORIES = "column_categories"
TARGET_NAMES = "target_names"

ROWS_INPUT = "rows_input"
ROWS_ACTUAL = "rows_actual"
ROWS_PREDICTION = "rows_prediction"
ROWS_OUTPUT = "rows_output"
ROWS_STATUS = "rows_status"
ROWS_OTHER = "rows_other"  # the header cell from which a scored table's other columns go
ROWS_WARNING = "rows_warning"

RESULTS_ROWS = "results_rows"
RESULTS_ACCURACY = "results_accuracy"
RESULTS_CONFUSION = "results_confusion"
RESULTS_LABEL_COUNTS = "results_label_counts"

CHECK = "check"
CHECK_DIFFERENCE = "check_difference"
WEIGHTS_UNCHANGED = "weights_unchanged"

NEURON = "neuron"
NEURON_STATUS = "neuron_status"
CONTRIBUTIONS = "contributions"
INPUT_GRADIENT = "input_gradient"
EFFECTS = "effects"
PLANE = "plane"
PLANE_MARKS = "plane_marks"

LOSS = "loss"
LEARNING_RATE = "learning_rate"
ACCURACY = "accuracy"
FIRST_PERFECT_EPOCH = "first_perfect_epoch"
MEAN_ERROR = "mean_error"
BEST_EPOCH = "best_epoch"

STEP = "step"
STEP_WEIGHT = "step_weight"
STEP_STATUS = "step_status"
STEP_GRADIENT = "step_gradient"
STEP_FINITE_DIFFERENCE = "step_finite_difference"

# Excel rejects a name that starts like an R1C1 reference, such as `c1_weights` or `r2_bias`.
_R1C1_PREFIX = re.compile(r"r\d|r?c\d", re.IGNORECASE)


def get_output_name(output: str) -> str:
    """Return the name of an output after the first. Characters that a defined name cannot hold become `_`."""
    return "output_" + re.sub(r"\W", "_", output)


def get_tensor_name(layer: str, tensor: str) -> str:
    """Return the name of a layer's parameter or intermediate tensor, such as `dense1_bias`."""
    return f"{layer}_{tensor}".replace(".", "_")


def get_check_name(part: str) -> str:
    """Return the name of the mark on a line of the Check sheet, such as `check_labels`."""
    return f"check_{part}"


def get_results_name(metric: str) -> str:
    """Return the name of a count or metric on the Results sheet, such as `results_accuracy`."""
    return f"results_{metric}"


def get_initial_weights_name(layer: str, parameter: str) -> str:
    """Return the name of a parameter's values before training in the workbook."""
    return f"start_{get_tensor_name(layer, parameter)}"


def get_history_name(run_number: int, layer: str, parameter: str) -> str:
    """Return the name of a parameter's values after each training step of a run."""
    return f"run{run_number}_{get_tensor_name(layer, parameter)}"


def escape_name(name: str) -> str:
    """Return `name`, with a leading underscore if Excel would reject it otherwise."""
    return "_" + name if _R1C1_PREFIX.match(name) else name
