"""Print the table of functions in docs/functions.md, from their declarations."""

from cellnet.engine.functions import FUNCTIONS, MODULES


def format_table() -> str:
    groups = {module: ["LAMBDA", "LET"] if module == "lambdas" else [] for module in MODULES}
    for name, function in FUNCTIONS.items():
        if name[0].isupper() and name not in ("ANCHORARRAY", "SINGLE"):  # the stored names of the # and @ operators
            groups[function.implementation.__module__.rpartition(".")[2]].append(name)
    rows = (f"| {group} | {', '.join(sorted(names))} |" for group, names in groups.items() if names)
    return "\n".join(["| Group | Functions |", "|---|---|", *rows])


if __name__ == "__main__":
    print(format_table())
