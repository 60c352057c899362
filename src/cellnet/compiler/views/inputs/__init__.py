"""The registry of input views by the signature's input kind."""

from cellnet.compiler.views.inputs.base import InputView
from cellnet.compiler.views.inputs.grid import ImageInputView, SequenceInputView, VectorInputView
from cellnet.compiler.views.inputs.tabular import TabularInputView
from cellnet.nn.signature import ImageInput, InputSpec, SequenceInput, TabularInput, VectorInput

INPUT_VIEWS: dict[type[InputSpec], type[InputView]] = {
    VectorInput: VectorInputView,
    SequenceInput: SequenceInputView,
    ImageInput: ImageInputView,
    TabularInput: TabularInputView,
}
