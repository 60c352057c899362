"""Compare the training in a workbook with training in numpy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellnet.backends.protocol import Engine
from cellnet.errors import CellnetError
from cellnet.formula.address import Area
from cellnet.model.reference import TOLERANCE
from cellnet.nn.parameter_keys import parse_parameter_key
from cellnet.runtime.workbook import Workbook
from cellnet.schema import names
from cellnet.training.trainer import StepResult, TrainingPlan
from cellnet.verification.comparison import compute_errors, describe_mismatch


class _Mismatch(NamedTuple):
    step: int
    message: str


def compare_training(book: Workbook, engine: Engine, plan: TrainingPlan) -> tuple[float, list[str]]:
    """Return the largest error in the weights after any step of any run, and where each run first differs."""
    max_error, differences = 0.0, []
    for run_number, learning_rate in enumerate(plan.config.learning_rates, 1):
        steps, mismatches = list(plan.run_steps(learning_rate)), []
        for key, initial in plan.initial_weights.items():
            area = book.get_area(names.get_history_name(run_number, *parse_parameter_key(key)))
            error, mismatch = _compare_history(engine, area, key, initial, steps)
            max_error = max(max_error, error)
            mismatches += [mismatch] if mismatch else []
        if mismatches:
            differences.append(f"run {run_number} first differs {min(mismatches).message}")
        elif run_number == 1:
            differences += _compare_loss(engine, book.get_area(names.LOSS), steps)
    return max_error, differences


def _compare_history(
    engine: Engine, area: Area, key: str, initial: np.ndarray, steps: list[StepResult]
) -> tuple[float, _Mismatch | None]:
    """Return the largest error of one parameter, whose values after each step are in rows of `area`."""
    rows = np.cumsum([0, *(len(step.sample_indices) for step in steps)])
    if area.shape != (rows[-1] + 1, initial.size):
        raise CellnetError(f"{area} does not have the size of the training that the spec describes")
    expected, actual = np.zeros(area.shape), engine.get(area)
    expected[rows] = [array.ravel() for array in (initial, *(step.weights[key] for step in steps))]
    errors = compute_errors(actual, expected)[rows]
    if errors.max() <= TOLERANCE:
        return float(errors.max()), None
    step_number, column = np.argwhere(errors > TOLERANCE)[0].tolist()
    time = f"after step {step_number}" if step_number else "at its start"
    mismatch = describe_mismatch(area, actual, expected, int(rows[step_number]) * initial.size + column)
    return float(errors.max()), _Mismatch(step_number, f"{time}, in {key}: {mismatch}")


def _compare_loss(engine: Engine, area: Area, steps: list[StepResult]) -> Iterator[str]:
    expected = np.concatenate([step.losses for step in steps]).reshape(steps[-1].epoch, -1).mean(axis=1)
    actual = engine.get(area)
    if (is_wrong := compute_errors(actual, expected) > TOLERANCE).any():
        yield f"the loss differs: {describe_mismatch(area, actual, expected, int(is_wrong.argmax()))}"
