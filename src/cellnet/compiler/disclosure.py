"""One line that tells the author what a compiled workbook discloses to its recipients."""

from textwrap import shorten

from cellnet.compiler.views.decision_map import has_decision_map
from cellnet.compiler.views.samples import select_samples
from cellnet.model.model import Model
from cellnet.nn.signature import LabeledOutput, TabularInput
from cellnet.nn.tabular import TabularInputLayer
from cellnet.utils.formatting import format_count, strip_directories

_MAX_NAMES_LENGTH = 120


def describe_disclosure(model: Model) -> str:
    network, signature = model.network, model.network.signature
    items = ["the layers and weights"]
    if isinstance(signature.output, LabeledOutput):
        items.append(format_count(len(signature.output.labels), "label"))
    if isinstance(signature.input, TabularInput):
        items += _describe_columns(model)
    elif model.has_private_data and has_decision_map(network):
        items.append("the approximate range of the inputs")
    if model.classification_metrics or model.regression_metrics:
        items.append("evaluation metrics")
    return f"the workbook discloses {', '.join(items)}, and {_describe_rows(model)}"


def _describe_columns(model: Model) -> list[str]:
    table = model.network.input
    assert isinstance(table, TabularInputLayer)
    items = [f"the names and summary statistics of {format_count(len(table.columns), 'column')}"]
    if names := [column.name for column in table.columns if column.categories]:
        items.append(f"every category of {_join_names(names)}")
    if names := [entry.column for entry in model.category_counts if entry.is_identifier]:
        items.append(f"the identifiers in {_join_names(names)}")
    return items


def _describe_rows(model: Model) -> str:
    if (selection := select_samples(model)) is None:
        return "no rows of data"
    data, _ = selection
    return f"{format_count(len(data.inputs), 'row')} of {strip_directories(data.name)}"


def _join_names(names: list[str]) -> str:
    return shorten(", ".join(f"`{name}`" for name in names), _MAX_NAMES_LENGTH, placeholder=" ...")
