import numpy as np
import plain
import pytest

from cellnet.ir.interpreter import Function
from cellnet.ir.tensor import variable
from cellnet.nn.deskew import Deskew


def test_deskew_matches_affine_transform():
    images = np.random.default_rng(0).random((20, 7, 9)) ** 12
    images[0], images[1, 1:], images[2, :, :-1] = 0, 0, 0
    x = variable("x", images.shape)
    (actual,) = Function([x], [Deskew("deskew", (7, 9)).apply([x], {})["straight"]])(images)
    assert actual == pytest.approx(np.array(list(map(plain.deskew_image, images))), abs=1e-12)
