"""Time whole commands, including process start-up and exit."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from context import EXAMPLES, Context
from measure import Measurement, measure_best
from report import format_duration


def run_section(context: Context) -> None:
    recalc = ["-m", "cellnet", "recalc", context.compile_example("digits"), "--input", EXAMPLES / "digit.png"]
    commands = {
        '`python -c "import numpy"`': (["-c", "import numpy"], np.inf),
        "`cellnet --help`": (["-m", "cellnet", "--help"], np.inf),
        "`cellnet recalc digits.xlsx --input digit.png`": (recalc, 4),
    }
    # Cache the bytecode, as an installed package does.
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(context.directory / "bytecode")}
    run_process = partial(subprocess.run, check=True, capture_output=True, env=os.environ | variables)
    actions = [partial(run_process, [sys.executable, *arguments]) for arguments, _ in commands.values()]
    times = np.min([[measure_best(action, repeats=1).seconds for action in actions] for _ in range(15)], axis=0)
    report = context.report
    report.start_table("Start-up", "Command", "Time", "Relative to the first", "Target")
    for (name, (_, target)), seconds in zip(commands.items(), times, strict=True):
        ratio = report.check_ratio(seconds / times[0], maximum=target)
        report.print_row(name, format_duration(Measurement(seconds)), ratio, f"{target}x" if target < np.inf else "")
