"""Large sweeps run on several threads, with the same results as on one."""

import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from cellnet import CellError, CellnetError
from cellnet.engine.frame import EvaluationFrame

SAMPLE_COUNT = 203


@pytest.fixture(autouse=True)
def thread_ids(monkeypatch):
    """The identifiers of the threads that ran a block, with three cores and chunks of 8 samples."""
    monkeypatch.setattr("os.process_cpu_count", lambda: 3)
    monkeypatch.setattr("cellnet.engine.sweep.Sweep._compute_chunk_size", lambda sweep: 8)
    identifiers, run_block = set(), EvaluationFrame.run_block

    def record_thread(frame, block):
        identifiers.add(threading.get_ident())
        run_block(frame, block)

    monkeypatch.setattr(EvaluationFrame, "run_block", record_thread)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield identifiers
    sys.setswitchinterval(interval)


def test_parallel_sweep_preserves_sample_order_and_errors(book, thread_ids):
    workbook = book({"A1": 1, "A2": 1, "B1": '=IF(A2=3,"three",A1/A2)'})
    x, y = np.arange(SAMPLE_COUNT), np.arange(SAMPLE_COUNT) % 5
    expected = [{0: CellError.DIV0, 3: "three"}.get(b) or a / b for a, b in zip(x, y, strict=True)]
    for _ in range(2):
        assert workbook.sweep({"A1": x, "A2": y}, "B1").tolist() == expected
    assert thread_ids - {threading.get_ident()}


def test_parallel_sweep_reads_constants_first_used_by_late_samples(book):
    cells = {"A1": 1, "A2": 10, "A3": 100, "A4": 1000, "B1": "=IF(A1<50,0,IF(MOD(A1,32)<16,SUM(A1:A2),SUM(A1:A4)))"}
    expected = [0 if x < 50 else x + (10 if x % 32 < 16 else 1110) for x in range(SAMPLE_COUNT)]
    assert book(cells).sweep({"A1": np.arange(SAMPLE_COUNT)}, "B1").tolist() == expected


def test_parallel_sweep_evaluates_computed_references(book):
    workbook = book({"A1": 0, "B1": "=A1*2", "B2": "=A1*3", "C1": "=B1+B2+OFFSET(B1,MOD(A1,2),0)"})
    assert workbook.sweep({"A1": np.arange(SAMPLE_COUNT)}, "C1").tolist() == [
        x * (7 + x % 2) for x in range(SAMPLE_COUNT)
    ]


def test_parallel_sweep_restores_recursion_and_blas_limits(book):
    workbook = book(
        {"A1": 1, "B1": "=Down(300)+A1"}, {"Down": "_xlfn.LAMBDA(_xlpm.n,IF(_xlpm.n=0,0,1+Down(_xlpm.n-1)))"}
    )
    before = sys.getrecursionlimit(), threadpool_info()
    assert workbook.sweep({"A1": np.arange(40)}, "B1").tolist() == list(range(300, 340))
    assert (sys.getrecursionlimit(), threadpool_info()) == before


def test_parallel_sweep_propagates_worker_exception(book):
    workbook, x = book({"A1": 1, "B1": "=A1*2"}), np.arange(SAMPLE_COUNT, dtype=float)
    with pytest.raises(CellnetError, match="cannot hold NaN"):
        workbook.sweep({"A1": np.append(x, np.nan)}, "B1")
    assert workbook.sweep({"A1": x}, "B1").tolist() == (2 * x).tolist()
