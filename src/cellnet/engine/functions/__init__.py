"""The spreadsheet functions and operators. Importing a module registers its functions in `FUNCTIONS`."""

from importlib import import_module

from cellnet.engine.functions.declaration import FUNCTIONS as FUNCTIONS

MODULES = """
    operators logical information cells references index indirect lookup arrays ordering lambdas mathematics
    rounding matrices aggregates criteria statistics distributions random text dates
""".split()

for _module in MODULES:
    import_module(f"{__name__}.{_module}")

# Excel 2007 functions that are missing from openpyxl's list.
_UNLISTED_FUNCTIONS = {"DATESTRING", "DBCS", "ECMA.CEILING", "EUROCONVERT", "NUMBERSTRING", "USDOLLAR"}


def normalize_function_name(stored_name: str) -> str:
    """Return the name in upper case, without the prefix that files give to functions newer than Excel 2007."""
    return stored_name.upper().removeprefix("_XLFN.").removeprefix("_XLWS.")


def is_excel_function(stored_name: str) -> bool:
    """Return whether Excel calculates a function of this name, rather than returning #NAME?."""
    from openpyxl.utils import FORMULAE

    name = stored_name.upper()
    return name.startswith("_XL") or name.endswith(".INTL") or name in FORMULAE or name in _UNLISTED_FUNCTIONS
