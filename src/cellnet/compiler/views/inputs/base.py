"""What the workbook pipeline needs from the view of an input kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from cellnet.compiler.codegen.layout import Layout
from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.panels import Panels
from cellnet.compiler.views.pickers import Picker
from cellnet.compiler.views.samples import SampleCells
from cellnet.compiler.views.validation import InputValidator
from cellnet.compiler.worksheet.cells import Cells
from cellnet.compiler.worksheet.sheet import Sheet
from cellnet.ir.tensor import Tensor
from cellnet.model.model import Model, Origin
from cellnet.nn.base import TensorDict
from cellnet.nn.network import LayerTrace


class InputView(ABC):
    """The constructor adds the front sheet with its input panel, and the Input sheet with the input's validation."""

    DEFAULT_ROW_COUNT: ClassVar[int] = 0  # of the scoring sheet
    HAS_CHECK_SHEET: ClassVar[bool] = False  # even without a scoring sheet

    panels: Panels  # of the front sheet
    input_sheet: Sheet
    validator: InputValidator
    tensor: Tensor  # the network's input, with shape (1, *input shape)
    is_valid: Cells | None = None  # if given, the output cells are empty unless it is 1
    samples: SampleCells | None = None
    epoch_picker: Picker | None = None

    def __init__(self, layout: Layout, model: Model) -> None:
        self._layout, self._model, self._translate = layout, model, layout.translate
        self._spec = model.network.signature.input

    @abstractmethod
    def materialize_features(self, features: Tensor) -> None:
        """Allocate cells on the Input sheet for `features`, the input layer's output."""

    @abstractmethod
    def explain_prediction(
        self, trace: Sequence[LayerTrace], parameters: TensorDict, output_view: OutputView
    ) -> list[Sheet]:
        """Add the panels between the input and the prediction, and return the sheets that they need."""

    def add_status_message(self) -> None:  # noqa: B027
        """Describe the input's status above the last panel, unless the input panel does."""

    def _format_caveat(self) -> str:
        """Return the suffix of the front sheet's title."""
        return self._translate("front.untrained") if self._model.origin is Origin.UNTRAINED else ""
