"""`python -m cellnet.formula.tabulate` generates the LALR tables in grammar/formula.json from grammar/formula.lark.

Importing lark and analysing the grammar at run time would take a fifth of the time of `cellnet recalc`.
"""

import json
from typing import Any

from lark import Lark
from lark.grammar import Rule
from lark.parsers.lalr_analysis import Shift

from cellnet.formula.automaton import SKIPPED
from cellnet.utils.files import get_resource_directory


def build_lark_parser() -> Lark:
    return Lark(
        (get_resource_directory("grammar") / "formula.lark").read_text(encoding="utf-8"), parser="lalr", lexer="basic"
    )


def build_tables() -> dict[str, Any]:
    """Return the keyword arguments of `Automaton`."""
    lark = build_lark_parser()
    frontend: Any = lark.parser
    table, rules = frontend.parser.parser.parse_table, sorted(lark.rules, key=str)
    states = [table.start_states["start"]]
    for state in states:  # renumber them: lark's numbering is not deterministic
        shift_targets = (target for _, (action, target) in sorted(table.states[state].items()) if action is Shift)
        states += [target for target in dict.fromkeys(shift_targets) if target not in states]

    def build_actions(state: int) -> dict[str, int]:
        return {
            symbol: states.index(target) if action is Shift else ~rules.index(target)
            for symbol, (action, target) in sorted(table.states[state].items())
        }

    return {
        "tokens": [
            [SKIPPED if token.name in lark.ignore_tokens else token.name, token.pattern.to_regexp()]
            for token in frontend.lexer.terminals
        ],
        "rules": list(map(_serialize_rule, rules)),
        "states": list(map(build_actions, states)),
    }


def _serialize_rule(rule: Rule) -> list[Any]:
    """Return the fields of the automaton's production for `rule`."""
    indices = iter(range(len(rule.expansion)))
    declared_indices = [None if is_empty else next(indices) for is_empty in rule.options.empty_indices] or list(indices)
    child_indices = [i for i in declared_indices if i is None or not getattr(rule.expansion[i], "filter_out", False)]
    is_inlined = rule.options.expand1 or rule.origin.name.startswith("_")
    callback = None if is_inlined and not rule.alias else f"build_{rule.alias or rule.origin.name}"
    return [rule.origin.name, len(rule.expansion), child_indices, callback]


if __name__ == "__main__":
    sections = (f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for name, rows in build_tables().items())
    (get_resource_directory("grammar") / "formula.json").write_text(
        "{" + ",\n".join(sections) + "}\n", encoding="utf-8"
    )
