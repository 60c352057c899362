"""The settings and the file factories that all benchmark sections share."""

import csv
import shutil
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from report import Report

import cellnet

EXAMPLES = Path(__file__).parents[1] / "examples"
IMAGE_INPUT = "input 28x28 range=0..255\n"

_TABLE_LAYERS = "dense 32 relu\ndense 16 relu\ndense 1\ntrain epochs=1"


@dataclass
class Context:
    directory: Path
    peer_timeout: float  # in seconds, for one measurement
    workbooks: list[Path]  # for the section by-hand
    report: Report = field(default_factory=Report)

    def compile_example(self, name: str) -> Path:
        if not (examples := self.directory / "examples").exists():
            shutil.copytree(EXAMPLES, examples, ignore=shutil.ignore_patterns("*.xlsx"))
        return _compile_once(examples / f"{name}.cellnet")

    def compile_table_model(self, row_count: int) -> Path:
        """Compile 20-32-16-1 for 18 numeric columns and a categorical one, with `row_count` scoring rows."""
        spec = self.write_spec("table", f'table "{self.write_table(300).name}"\ntarget y\n{_TABLE_LAYERS}')
        return cellnet.compile(spec, self.directory / f"table-{row_count}.xlsx", rows=row_count, force=True)

    def write_table(self, row_count: int) -> Path:
        numbers = np.random.default_rng(0).normal(size=(row_count, 19)).round(4).tolist()
        with (path := self.directory / f"table-{row_count}.csv").open("w", newline="") as file:
            csv.writer(file).writerow(["color", *(f"x{number}" for number in range(1, 19)), "y"])
            csv.writer(file).writerows(["red" if record[0] > 0 else "blue", *record] for record in numbers)
        return path

    def write_spec(self, name: str, text: str) -> Path:
        (path := self.directory / f"{name}.cellnet").write_text(text)
        return path

    def compile_spec(self, name: str, text: str) -> Path:
        return _compile_once(self.write_spec(name, text))


def _compile_once(spec: Path) -> Path:
    with warnings.catch_warnings(action="ignore"):  # about untrained weights, which do not affect the speed
        return book if (book := spec.with_suffix(".xlsx")).exists() else cellnet.compile(spec, book)
