"""Export a PyTorch module to ONNX."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from cellnet.errors import CellnetError


def export_module(module: Any, example_input: Any) -> Any:
    """Return `module` in evaluation mode as an ONNX ModelProto. Its training mode is restored afterwards."""
    import torch

    if example_input is None:
        raise CellnetError("a torch module needs an example of its input", "pass example_input=torch.zeros(1, ...)")
    dtype = next((parameter.dtype for parameter in module.parameters()), torch.float32)
    training_modes, logger = {part: part.training for part in module.modules()}, logging.getLogger("torch")
    level = logger.level
    try:
        tensors = map(torch.as_tensor, example_input if isinstance(example_input, tuple) else [example_input])
        examples = tuple(x.to(dtype) if x.is_floating_point() else x for x in tensors)
        logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            result = module.eval()(*examples)  # reports a wrong shape more clearly than the exporter
            names = list(_generate_output_names(result)) if isinstance(result, Mapping | tuple | list) else None
            program: Any = torch.onnx.export(module, examples, dynamo=True, verbose=False, output_names=names)
            model = program.model_proto
    except ImportError as error:
        raise CellnetError(f"exporting a torch module needs {error.name}", "install cellnet's `onnx` extra") from None
    except Exception as error:  # the user's code can raise anything
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise CellnetError(f"torch cannot export {type(module).__name__} for this example_input: {cause}") from error
    finally:
        logger.setLevel(level)
        for part, is_training in training_modes.items():
            part.training = is_training
    for part in model.graph, *model.graph.node, *(node for function in model.functions for node in function.node):
        part.ClearField("metadata_props")  # stack traces, which contain local file paths
    return model


def _generate_output_names(result: Any, prefix: tuple[Any, ...] = ()) -> Iterator[str]:
    """Yield a name for each value in `result`, in the exporter's order: its key, field name or 1-based index."""
    if isinstance(result, tuple | list):
        result = dict(zip(getattr(result, "_fields", range(1, len(result) + 1)), result, strict=True))
    if isinstance(result, Mapping):
        for key, value in result.items():
            yield from _generate_output_names(value, (*prefix, key))
    elif result is not None:
        yield "_".join(map(str, prefix))
