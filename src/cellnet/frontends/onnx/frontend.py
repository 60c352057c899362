"""The frontend for ONNX files, on their own or on a spec's `model` line."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cellnet.data import loading
from cellnet.data.dataset import Dataset
from cellnet.frontends.declaration import declare_network
from cellnet.frontends.onnx.comparison import compare_with_onnxruntime
from cellnet.frontends.onnx.importer import ImportedModel, import_model
from cellnet.frontends.onnx.scaling import evaluate_scalings
from cellnet.frontends.options import MAX_NAME_LENGTH, LoadRequest, create_input_layer
from cellnet.model.model import Model, Origin
from cellnet.model.reference import ModelReference
from cellnet.nn.network import Network
from cellnet.utils.reporting import Reporter


class OnnxReference(ModelReference):
    library = "onnxruntime"

    def __init__(self, imported: ImportedModel) -> None:
        self._imported = imported
        self.tolerance = imported.tolerance

    def compute_outputs(self, model: Model, samples: np.ndarray) -> list[np.ndarray]:
        scaled = Network("", model.network.layers[:1]).predict({}, samples)
        return self._imported.compute_outputs(scaled, model.network)

    def generate_samples(self, model: Model, count: int) -> Dataset:
        data = super().generate_samples(model, count)
        if all(item.dtype.kind == "f" for item in self._imported.runner.inputs):
            return data
        return data._replace(inputs=self._imported.runner.cast_inputs(data.inputs))

    def validate_model(self, model: Model, reporter: Reporter) -> None:
        compare_with_onnxruntime(model, self._imported, reporter)


def open_model(request: LoadRequest) -> Model:
    """Return the model of an ONNX file, with the scaling and the signature that the options give."""
    path = request.path
    imported = import_model(path, request.options.shape, request)
    input_layer = create_input_layer(imported.input_shape, request.options)
    name = path.name.partition(".")[0][:MAX_NAME_LENGTH] or "model"
    model = Model(
        network=declare_network(name, [input_layer, *imported.layers], imported.evidence, request),
        weights=imported.weights,
        origin=Origin.IMPORTED,
        source_path=path,
        source_text=f'{input_layer}\nmodel "{path.name}"',
    )
    return attach_source(model, imported)


def attach_source(model: Model, imported: ImportedModel) -> Model:
    """Return `model` with the reference, digest and warnings of its ONNX file, and MNIST if it classifies digits."""
    network, warnings, test_data = model.network, [*model.warnings, *imported.warnings], model.test_data
    if trial := evaluate_scalings(network, model.weights):
        if not trial.is_near_best:
            warnings.append(f"{network.name} seems to need other scaling: {trial}")
        elif test_data is None:
            test_data = loading.load_test_data("mnist", Path(), network)
    reference = OnnxReference(imported)
    return replace(
        model, reference=reference, source_digest=imported.digest, warnings=tuple(warnings), test_data=test_data
    )
