import pytest

from cellnet.engine.frame import EvaluationFrame


@pytest.fixture
def block_sizes(monkeypatch):
    """The formula count of each block that is evaluated, in order."""
    sizes, run_block = [], EvaluationFrame.run_block

    def record_block_size(frame, block):
        sizes.append(len(block.members))
        run_block(frame, block)

    monkeypatch.setattr(EvaluationFrame, "run_block", record_block_size)
    return sizes
