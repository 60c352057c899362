"""Limits on the size of a network."""

import math
from collections.abc import Sequence

from cellnet.errors import CellnetError
from cellnet.nn.base import Layer

MAX_LAYERS = 250
MAX_WIDTH = 100_000
MAX_IMAGE_SIDE = 1000
MAX_PARAMETERS = 5_000_000
MAX_VALUES = 2_000_000
MAX_TERMS = 100_000_000


def check_network_size(layers: Sequence[Layer]) -> None:
    """Raise CellnetError if `layers` exceed a limit. Call it after each new layer, so that the error names that one."""
    totals = [
        (len(layers) - 1, MAX_LAYERS, "layers"),
        (sum(layer.parameter_count for layer in layers), MAX_PARAMETERS, "parameters"),
        (sum(math.prod(layer.output_shape) for layer in layers), MAX_VALUES, "values for one sample"),
        (sum(layer.term_count for layer in layers), MAX_TERMS, "terms in its formulas"),
    ]
    for total, limit, unit in totals:
        if total > limit:
            raise CellnetError(
                f"this layer brings the network to {total:,} {unit}; the limit is {limit:,}", "use a smaller network"
            )
