"""Decide whether `recalc -o` may replace an existing file.

A CSV file cannot hold a checksum of itself, and a saved workbook must not gain properties. So the checksum of each
output is kept in the user's state directory.
"""

import filecmp
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from cellnet.errors import CellnetError
from cellnet.utils import files
from cellnet.utils.reporting import Reporter

_HINT = "write to another file with -o, or replace it with --force"


class OutputFile(NamedTuple):
    path: Path
    workbook_path: Path
    force: bool
    reporter: Reporter

    def check_not_input(self, input_paths: Sequence[Path]) -> None:
        """An input path may end in `#SHEET`."""
        for input_path in input_paths:
            file_path = input_path if input_path.exists() else Path(str(input_path).rpartition("#")[0])
            if not self.force and _is_same_file(self.path, file_path):
                raise CellnetError(f"the output {self.path} would replace the input {input_path}, so it is kept", _HINT)

    @contextmanager
    def guard_write(self) -> Iterator[Path]:
        """Yield the path to write to. A protected file is only compared with the new output, and never replaced."""
        files.check_replaceable(self.path)
        has_same_suffix = self.path.suffix.lower() == self.workbook_path.suffix.lower()
        if has_same_suffix and _is_same_file(self.path, self.workbook_path):
            yield self.path  # no record: it remains the user's own workbook
            return
        if self.force or (cause := self._find_protection_cause()) is None:
            yield self.path
        else:
            with tempfile.TemporaryDirectory(prefix="cellnet-") as directory:
                yield (new_path := Path(directory, self.path.name))
                if not filecmp.cmp(new_path, self.path, shallow=False):
                    raise CellnetError(f"{self.path} {cause}, so it is kept", _HINT)
        self._write_record()

    def _find_protection_cause(self) -> str | None:
        if not self.path.exists() or self.path.stat().st_size == 0:
            return None
        try:
            workbook_hash, _, checksum = self._get_record_path().read_text("ascii", "replace").partition(" ")
        except OSError:
            workbook_hash = checksum = ""
        if workbook_hash != _hash_path(self.workbook_path):
            return f"exists and is not an earlier output of `recalc {self.workbook_path}`"
        return None if checksum == _hash_content(self.path) else "has been edited since `recalc` wrote it"

    def _write_record(self) -> None:
        record_path = self._get_record_path()
        try:
            record_path.parent.mkdir(parents=True, exist_ok=True)
            record_path.write_text(f"{_hash_path(self.workbook_path)} {_hash_content(self.path)}", "ascii")
        except OSError as error:
            self.reporter.report_warning(
                f"cannot write to {record_path.parent} ({error.strerror}), so replacing {self.path} will need --force"
            )

    def _get_record_path(self) -> Path:
        return platformdirs.user_state_path("cellnet", appauthor=False) / "outputs" / _hash_path(self.path)


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _hash_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()


def _hash_content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
