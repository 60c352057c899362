"""`cellnet new`."""

from pathlib import Path

from cellnet.cli.terminal import echo, print_table
from cellnet.errors import CellnetError, suggest_choice
from cellnet.utils import files

_SAMPLE_INPUTS = dict.fromkeys(("digits", "ziffern", "lenet", "autoencoder"), "digit.png")


def _list_examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(files.get_resource_directory("examples").glob("*.cellnet"))}


def print_examples() -> None:
    rows = [(name, files.read_text(path).partition("\n")[0].lstrip("# ")) for name, path in _list_examples().items()]
    print_table(("example", "what it is"), rows)


def copy_example(example: str) -> None:
    name = example.lower().removesuffix(".cellnet")
    if (spec := _list_examples().get(name)) is None:
        raise CellnetError(f"there is no example `{example}`", suggest_choice(name, _list_examples()))
    sources = sorted(spec.parent.glob(f"{name}.*"))
    if name in _SAMPLE_INPUTS:
        sources.append(spec.with_name(_SAMPLE_INPUTS[name]))
    contents = {Path(source.name): source.read_bytes() for source in sources if source.suffix != ".xlsx"}
    for path, content in contents.items():
        if path.exists() and files.read_bytes(path) != content:
            raise CellnetError(f"{path} already exists, and is kept", "move it away, or work in another directory")
    for path, content in contents.items():
        files.write_atomic(path, content)
        echo(f"wrote {path}")
    echo(f"next: cellnet compile {spec.name}", err=True)
