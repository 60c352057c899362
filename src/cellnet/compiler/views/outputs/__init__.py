"""The registry of output views by the signature's output kind."""

from cellnet.compiler.views.outputs.base import OutputView
from cellnet.compiler.views.outputs.classification import ClassificationView
from cellnet.compiler.views.outputs.multilabel import MultilabelView
from cellnet.compiler.views.outputs.numeric import ImageOutputView, RegressionView
from cellnet.nn.signature import ClassificationOutput, ImageOutput, MultilabelOutput, OutputSpec, RegressionOutput

OUTPUT_VIEWS: dict[type[OutputSpec], type[OutputView]] = {
    RegressionOutput: RegressionView,
    ImageOutput: ImageOutputView,
    ClassificationOutput: ClassificationView,
    MultilabelOutput: MultilabelView,
}
