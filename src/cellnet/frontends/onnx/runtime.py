"""Run a model in onnxruntime, which is the reference for imported models."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from cellnet.errors import CellnetError
from cellnet.frontends.onnx.batch_axis import GraphInput
from cellnet.frontends.onnx.session import open_session


class Runner(NamedTuple):
    """Runs a model on samples of shape (samples, ...), each of which holds all graph inputs, concatenated."""

    model: onnx.ModelProto
    path: Path
    inputs: list[GraphInput]
    batch_size: int

    def compute_outputs(self, samples: np.ndarray, output_sizes: Sequence[int]) -> list[np.ndarray]:
        """Return an array of shape (samples, size) for each output."""
        results = []
        for batches, size in zip(self._run_batches(samples), output_sizes, strict=True):
            values = np.array(batches, float).reshape(len(batches), -1)
            if values.shape[1] == size:  # a constant output has no batch axis
                values = np.tile(values, self.batch_size)
            results.append(values.reshape(len(batches) * self.batch_size, -1)[: len(samples)])
        return results

    def compute_scalar_outputs(self, samples: np.ndarray) -> dict[str, np.ndarray]:
        """Return the outputs that have one value for each sample, by name, with shape (samples,)."""
        return {
            output.name: np.concatenate(batches, axis=None)[: len(samples)]
            for output, batches in zip(self.model.graph.output, self._run_batches(samples), strict=True)
            if all(isinstance(array, np.ndarray) and array.size == self.batch_size for array in batches)
        }

    def find_load_error(self) -> CellnetError | None:
        """Return the error if onnxruntime cannot load the model, such as for a missing kernel."""
        try:
            with open_session(self.model, str(self.path)):
                return None
        except CellnetError as error:
            return error

    def cast_inputs(self, samples: np.ndarray) -> np.ndarray:
        """Return `samples` with each element converted to the nearest value of its graph input's dtype."""
        arrays = []
        for item, values in zip(self.inputs, self._split_inputs(samples), strict=True):
            if item.dtype.kind in "iu":
                values = values.round().clip(np.iinfo(item.dtype).min, np.iinfo(item.dtype).max)
            arrays.append(values > 0.5 if item.dtype.kind == "b" else values.astype(item.dtype))
        return np.hstack(arrays, dtype=float).reshape(samples.shape)

    def _split_inputs(self, samples: np.ndarray) -> list[np.ndarray]:
        offsets = np.cumsum([math.prod(item.shape) for item in self.inputs])
        return np.split(samples.reshape(len(samples), -1), offsets[:-1], axis=1)

    def _run_batches(self, samples: np.ndarray) -> list[tuple[Any, ...]]:
        """Return, for each output, its value in each batch. The last batch is padded with repeated samples."""
        batch_count = math.ceil(len(samples) / self.batch_size)
        padded = np.resize(samples, (batch_count * self.batch_size, samples[0].size))
        batches = {}
        for item, values in zip(self.inputs, self._split_inputs(padded), strict=True):
            shape = (self.batch_size, *item.shape[1:]) if self.batch_size > 1 else item.shape
            batches[item.name] = values.astype(item.dtype).reshape(batch_count, *shape)
        with open_session(self.model, str(self.path)) as session:
            results = [
                session.run(None, {name: np.asarray(values[index]) for name, values in batches.items()})
                for index in range(batch_count)
            ]
        return list(zip(*results, strict=True))
