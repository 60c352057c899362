import pytest
from op_cases import OP_CASES, create_variables

from cellnet.compiler.codegen.lowering import LOWERING_RULES
from cellnet.ir.autodiff import GRADIENT_RULES
from cellnet.ir.interpreter import INTERPRETER_RULES
from cellnet.ir.ops import Axis, Op
from cellnet.ir.tensor import Tensor, topological_sort, variable
from cellnet.ir.vmap import BATCHING_RULES

RULE_TABLES = {
    "interpreter": INTERPRETER_RULES,
    "gradient": GRADIENT_RULES,
    "batching": BATCHING_RULES,
    "lowering": LOWERING_RULES,
}


@pytest.mark.parametrize("name", RULE_TABLES)
def test_rule_table_covers_every_op(name):
    assert set(Op) - RULE_TABLES[name].keys() == set()


def test_op_cases_cover_every_op():
    graphs = [case.build(*create_variables()) for case in OP_CASES.values()]
    assert set(Op) - {node.op for node in topological_sort(graphs)} == set()


@pytest.mark.parametrize(("op", "attributes"), [(Op.SUM, None), (Op.SUM, Axis(0)), (Op.EXP, Axis(0))])
def test_tensor_rejects_attributes_of_another_op(op, attributes):
    with pytest.raises(AssertionError, match="cannot have"):
        Tensor(op, (variable("x", (2,)),), (2,), attributes)
