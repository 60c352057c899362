"""The audit that `cellnet inspect` prints."""

from support import run_cli, write_book


def test_inspect_reports_inconsistent_cells(working_directory):
    cells = {f"B{row}": f"=A{row}*$D$1" for row in range(1, 21)} | {"B4": "=A5*$D$1", "B9": 3, "B15": "=A15+$D$1"}
    lines = run_cli("inspect", write_book(working_directory / "a.xlsx", cells)).stdout.splitlines()
    assert [line.split() for line in lines[-3:]] == [
        ["S!B4", "=A5*$D$1", "=A4*$D$1"],
        ["S!B9", "3", "=A9*$D$1"],
        ["S!B15", "=A15+$D$1", "=A15*$D$1"],
    ]
