"""No reader crashes on random corruption. e2e/test_bad_files.py has the corruptions whose outcome is known."""

import os

import numpy as np
import pytest
from click.testing import CliRunner
from sample_files import SAMPLE_FILES

from cellnet.cli import commands

CASE_COUNT = int(os.environ.get("CELLNET_FUZZ_CASES", 2000)) // 100


@pytest.mark.slow
@pytest.mark.parametrize("reader", SAMPLE_FILES)
def test_reader_never_crashes_on_random_corruption(reader):
    """A mutated digit can leave a file valid, so the property is that the status matches the error output."""
    rng, sample = np.random.default_rng(int(os.environ.get("CELLNET_FUZZ_SEED", 0))), SAMPLE_FILES[reader]
    for _ in range(CASE_COUNT):
        content = bytearray(sample.content)
        for index in rng.integers(0, min(len(content), 1500), 2):
            content[index] = rng.choice([rng.integers(256), *b'019-.,;"\ne['])
        sample.write_files(content)
        result = CliRunner().invoke(commands, list(map(str, sample.arguments)), catch_exceptions=False)
        assert result.exit_code == (2 if "error: " in result.stderr else 0), result.output
