"""The examples in the docs run, and print what the docs show."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from support import ROOT, require_torch, run_cli

from cellnet.frontends.dsl.frontend import parse_spec

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def find_code_blocks(page):
    return re.findall(r"^```(console|cellnet|python)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page)])
def test_code_blocks_run_as_documented(page):
    """Run a page's code blocks in order. A spec whose first line names a file is saved for the later blocks."""
    variables = {}
    for language, text in find_code_blocks(page):
        if language == "console":
            for command, *expected_lines in map(str.splitlines, text.split("$ cellnet ")[1:]):
                status = 1 if expected_lines[-1:] == ["FAILED"] else 0
                assert set(expected_lines) <= set(run_cli(*shlex.split(command), status=status).stdout.splitlines())
        elif language == "cellnet":
            assert parse_spec(text, Path("net.cellnet")).network.parameter_count
            if match := re.match(r"# (\S+\.cellnet)\n", text):
                Path(match[1]).write_text(text, encoding="utf-8")
        else:
            if "import torch" in text:
                require_torch()
            Path("example.py").write_text(text, encoding="utf-8")
            variables = runpy.run_path("example.py", variables)


def test_function_list_is_up_to_date():
    table = runpy.run_path(str(ROOT / "docs/list_functions.py"))["format_table"]()
    assert table in PAGES["functions.md"].read_text(encoding="utf-8")


def test_link_targets_exist():
    for path in PAGES.values():
        targets = re.findall(r"\]\(([^)#]+)", path.read_text(encoding="utf-8"))
        assert [target for target in targets if not (path.parent / target).exists()] == []
