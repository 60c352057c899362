"""The modules of the engine import one another without cycles."""

import ast
from graphlib import TopologicalSorter

from support import ROOT


def list_imported_modules(path):
    """Return the module of each `from` import in the file, including local and type-only imports."""
    return [node.module for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]


def test_engine_import_graph_is_acyclic():
    source_directory = ROOT / "src"
    imports = {
        ".".join(path.relative_to(source_directory).with_suffix("").parts): list_imported_modules(path)
        for path in source_directory.glob("cellnet/engine/**/*.py")
    }
    # The package imports its modules dynamically, to register their functions.
    imports["cellnet.engine.functions"] = [name for name in imports if name.startswith("cellnet.engine.functions.")]
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError
    assert order.index("cellnet.engine.frame") < order.index("cellnet.engine.book")
