"""The `table` statement and those that name its columns: read the file, split it, and fit its preprocessing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellnet.data.dataset import Dataset
from cellnet.data.tabular import preprocessing
from cellnet.data.tabular.dates import parse_date
from cellnet.data.tabular.numerals import parse_numeral
from cellnet.data.tabular.preprocessing import DatasetSplits, TargetColumns
from cellnet.data.tabular.reader import TableReader
from cellnet.errors import CellnetError
from cellnet.frontends.dsl import readers
from cellnet.frontends.dsl.diagnostics import Span
from cellnet.frontends.dsl.layers import LayerStack
from cellnet.frontends.dsl.readers import Arguments
from cellnet.frontends.dsl.spec import TableData
from cellnet.frontends.dsl.statements import COLUMN_ROLES, find_statement
from cellnet.frontends.dsl.syntax import Statement, Value
from cellnet.frontends.dsl.training import parse_table_split
from cellnet.frontends.options import LoadRequest
from cellnet.nn.identifiers import MAX_UNCHECKED_CATEGORIES, CategoryCounts, count_categories
from cellnet.nn.network import Network
from cellnet.nn.tabular import Column, InverseScaler, TabularInputLayer
from cellnet.training.losses import CROSS_ENTROPY_ACTIVATIONS
from cellnet.utils.formatting import format_count

_OPTIONS: dict[str, readers.ValueParser] = {
    "missing": readers.create_choice_parser("choice", ["fill", "refuse"]),
    "credit": readers.parse_text,
    "allow_identifiers": lambda value: _parse_column_names([value]),
}


@dataclass(frozen=True, kw_only=True)
class ResolvedTable:
    """A table file, with the preprocessing that was fitted on its training rows."""

    input_layer: TabularInputLayer
    output_layers: tuple[InverseScaler, ...]  # follow the spec's layers, for numeric targets
    data: Dataset  # all rows, without targets
    targets: TargetColumns
    target_span: Span
    split_indices: Sequence[np.ndarray]  # the training, validation and test rows
    category_counts: tuple[CategoryCounts, ...]
    allowed_identifiers: tuple[str, ...]

    def check_output(self, network: Network) -> None:
        """Raise SpecError unless the spec's last layer fits the targets."""
        class_count, target_count = len(self.targets.labels or ()), len(self.targets.names)
        size, activation = network.output_size, network.output_activation.name
        actual = f"the network ends in {format_count(size, 'neuron')} with {activation}"
        if not class_count:
            if (size, activation) != (target_count, "linear"):
                message = f"{format_count(target_count, 'number')} to predict, but {actual}"
                raise self.target_span.build_error(message, f"end with `dense {target_count}`")
        elif target_count > 1 or class_count < 2:
            raise self.target_span.build_error("a classifier needs one target, with at least two classes")
        elif size != class_count and (size, class_count, activation) != (1, 2, "sigmoid"):
            hint = f"end with `dense {class_count} softmax`, or with `dense 1` to predict a number"
            raise self.target_span.build_error(f"this column has {class_count} classes, but {actual}", hint)

    def split_data(self, network: Network) -> TableData:
        """Return the splits, with targets encoded as the outputs of `network`."""
        values = self.targets.values
        train, validation, test = (
            self.data._replace(
                inputs=self.data.inputs[rows],
                targets=preprocessing.encode_targets(values[rows], network),
                is_held_out=index > 0,
            )
            for index, rows in enumerate(self.split_indices)
        )
        splits = DatasetSplits(train, validation, test, int(np.isnan(values).any(axis=1).sum()))
        return TableData(splits, self.category_counts, self.allowed_identifiers)


class TableResolver:
    def __init__(self, statement: Statement, statements: Sequence[Statement], request: LoadRequest) -> None:
        self._statements = statements
        self._is_format_1 = request.signature is not None
        self._arguments = Arguments(statement, 'table "data.csv"', 1, 1, _OPTIONS)
        self._named_columns = _parse_column_statements(statements)
        self._target_names = [name for name, role in self._named_columns if role == "target"]
        if not self._target_names:
            hint = "name the column to predict, as in `target price`"
            raise statement.keyword.build_error("this table has no target", hint)
        file_name, self._file_span = readers.parse_file_reference(self._arguments.values[0])
        with self._file_span.annotate_errors():
            names = [name.text for name, _ in self._named_columns]
            self._reader = TableReader.open_named(request.path.parent / file_name, names)
            self._chunk = self._reader.read_all()

    def resolve_table(self) -> ResolvedTable:
        reader, chunk, arguments = self._reader, self._chunk, self._arguments
        roles = self._assign_roles()
        allowed = [reader.header[self._find_column(name)] for name in arguments.get_option("allow_identifiers", ())]
        validation_fraction, seed = parse_table_split(find_statement(self._statements, "train"))
        fills_missing = arguments.get_option("missing", "fill") == "fill"
        with self._file_span.annotate_errors():
            columns = [self._create_column(index, role) for index, role in roles.items() if role != "target"]
            if not columns:
                raise CellnetError(f"{reader.path} has no columns besides the target")
            inputs = preprocessing.read_inputs(reader, chunk, columns, allow_missing=fills_missing)
            targets = self._read_targets([index for index, role in roles.items() if role == "target"])
            # The training split must contain every category. With near-unique values, no rows would remain.
            max_categories = max(MAX_UNCHECKED_CATEGORIES, len(inputs) // 2)
            codes = inputs[:, [0 < len(column.categories) <= max_categories for column in columns]]
            split_indices = preprocessing.split_rows(codes, targets, validation_fraction, seed)
            training_rows = split_indices[0]
            if not len(training_rows) or (validation_fraction and not all(map(len, split_indices))):
                message = "the table has too few rows with a target to hold some out"
                raise CellnetError(message, "train with validation=0")
            layer = preprocessing.fit_input_layer(columns, inputs[training_rows], fills_missing)
            layer = replace(layer, date_columns=preprocessing.find_date_columns(reader, chunk, columns))
        return ResolvedTable(
            input_layer=layer,
            output_layers=() if targets.labels else (_fit_target_scaler(targets.values[training_rows]),),
            data=Dataset(reader.path.name, inputs, None, arguments.get_option("credit")),
            targets=targets,
            target_span=self._target_names[-1].span,
            split_indices=split_indices,
            category_counts=_count_categories(columns, inputs, targets),
            allowed_identifiers=tuple(allowed),
        )

    def _find_column(self, name: Value) -> int:
        with name.span.annotate_errors():
            (index,) = self._reader.find_columns([name.text])
        return index

    def _assign_roles(self) -> dict[int, str | None]:
        """Return the role by column index. If only targets are named, all other columns are used, with role None."""
        roles: dict[int, str | None] = {}
        for name, role in self._named_columns:
            if (index := self._find_column(name)) in roles:
                raise name.span.build_error("this column is named twice")
            roles[index] = role
        if len(roles) == len(self._target_names):
            roles |= {index: None for index, name in enumerate(self._reader.header) if name and index not in roles}
        return roles

    def _create_column(self, index: int, role: str | None) -> Column:
        reader, chunk = self._reader, self._chunk
        if role is None and self._is_format_1 and any(map(_is_formatted_number, set(chunk.columns[index]))):
            role = "category"
        is_numeric = role == "number" or (role is None and preprocessing.is_numeric_column(reader, chunk, index))
        return Column(reader.header[index], () if is_numeric else preprocessing.infer_categories(reader, chunk, index))

    def _read_targets(self, indices: list[int]) -> TargetColumns:
        reader, chunk, labels = self._reader, self._chunk, None
        if _has_classifier_activation(self._statements):
            labels = preprocessing.infer_categories(reader, chunk, indices[0])
        elif not preprocessing.is_numeric_column(reader, chunk, indices[0]):
            raise CellnetError(
                f"the target `{reader.header[indices[0]]}` holds classes, but the network gives numbers",
                "end it with a softmax layer that has a neuron for each class",
            )
        return preprocessing.read_targets(reader, chunk, [reader.header[index] for index in indices], labels)


def _is_formatted_number(field: object) -> bool:
    """Whether `field` is a date, an amount of money or a percentage, which format 1 encodes as a category."""
    if not isinstance(field, str):
        return False
    if numeral := parse_numeral(field):
        return bool(numeral.currency) or numeral.is_percent or numeral.is_parenthesized or field.endswith("-")
    return parse_date(field) is not None


def _has_classifier_activation(statements: Sequence[Statement]) -> bool:
    """Whether the last layer makes the target a class. The split needs this before the layers can be built."""
    last = find_statement(statements[::-1], *LayerStack().handlers)
    words = {last.name, *(value.text.lower() for value in last.values)} if last else set()
    return not words.isdisjoint(CROSS_ENTROPY_ACTIVATIONS)


def _fit_target_scaler(targets: np.ndarray) -> InverseScaler:
    mean, std = zip(*map(preprocessing.fit_standardization, targets.T), strict=True)
    return InverseScaler("target_units", (len(mean),), mean, std)


def _count_categories(
    columns: Sequence[Column], inputs: np.ndarray, targets: TargetColumns
) -> tuple[CategoryCounts, ...]:
    """Count for each categorical feature, and for the target of a classifier. Both are stored as codes from 1."""
    target = Column(targets.names[0], targets.labels or ())
    return tuple(
        count_categories(column.name, range(1, len(column.categories) + 1), codes.tolist())
        for column, codes in zip([*columns, target], [*inputs.T, targets.values[:, 0]], strict=True)
        if column.categories
    )


def _parse_column_names(values: Sequence[Value]) -> list[Value]:
    names = readers.flatten_values(values)
    for name in names:
        readers.parse_text(name)
    return names


def _parse_column_statements(statements: Sequence[Statement]) -> list[tuple[Value, str]]:
    """Return each named column with its role."""
    columns = []
    for statement in statements:
        if role := COLUMN_ROLES.get(statement.name):
            values = Arguments(statement, f'{statement.name} age "body mass"', 1, math.inf).values
            columns += [(name, role) for name in _parse_column_names(values)]
    return columns
