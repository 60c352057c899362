"""The keys of weights files and of `Weights`: "layer.parameter", such as "dense1.bias"."""


def format_parameter_key(layer_name: str, parameter_name: str) -> str:
    return f"{layer_name}.{parameter_name}"


def parse_parameter_key(key: str) -> tuple[str, str]:
    """Return (layer name, parameter name). A layer name may contain dots, as a PyTorch module's does."""
    layer_name, _, parameter_name = key.rpartition(".")
    return layer_name, parameter_name


def get_parameter_name(key: str) -> str:
    return parse_parameter_key(key)[1]
