"""Parsing, printing and pattern extraction of formula text."""

import json

import pytest
from support import ROOT

from cellnet.formula.parser import FormulaSyntaxError, parse_formula
from cellnet.formula.patterns import fill_pattern, group_by_pattern
from cellnet.formula.printer import to_text
from cellnet.formula.tabulate import build_tables

FORMULAS = [
    "-2^2+(1-A1)*$B$2%",
    "A1-(B1-C1)/(D1*E1)",
    "(2^3)^2",
    'IF(A1<>"say ""B2"" {1}",,TRUE)&#N/A',
    "SUM('My 1st sheet'!A1:B$2,Sheet1!$C:D,3:$4,'It''s'!name_2)",
    "LOG10(XFD1048576)+ZZZ1+1E-07",
    'SUM((A1,B2),A1:C3 B2:D4,A1:INDEX(B:B,2),{1,-2;"a1",FALSE})',
    "_xlfn.LAMBDA(_xlpm.x1,_xlpm.x1+1)(2)",
    "Sales[[#This Row],[Q1 '[2']]]*2",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_to_text_inverts_parse_formula(text):
    assert to_text(parse_formula(text)) == text


def test_stored_lalr_tables_match_grammar():
    stored = json.loads((ROOT / "grammar/formula.json").read_bytes())
    assert stored == build_tables(), "run `python -m cellnet.formula.tabulate`"


def test_fill_pattern_restores_formula():
    for group in group_by_pattern(FORMULAS):
        assert fill_pattern(group.pattern, group.cells.take(0), group.numbers[0]) == FORMULAS[group.members[0]]


def test_group_by_pattern_ignores_addresses_and_numbers():
    groups = group_by_pattern(["A1*2", "B1+2", "$ZZ$9*0.5", "A1*2"])
    assert [group.members.tolist() for group in groups] == [[0, 2, 3], [1]]


@pytest.mark.parametrize("text", ["", "1+", "SUM(1", "1 2", '"open', "{1,2;3}"])
def test_parse_formula_rejects_invalid_syntax(text):
    with pytest.raises(FormulaSyntaxError):
        parse_formula(text)
