"""Learning rate schedules. Each maps the completed fraction of the training to a factor for the learning rate."""

import math
from collections.abc import Callable

from cellnet.ir.tensor import Tensor, constant, cos

SCHEDULES: dict[str, Callable[[Tensor], Tensor]] = {
    "constant": lambda progress: constant(1),
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + cos(math.pi * progress)) / 2,
}
