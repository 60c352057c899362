import numpy as np
import pytest
from support import EXAMPLES

from cellnet.frontends.dsl.frontend import create_model, parse_spec


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "seed=1", "seed=3 patience=10"])
def test_early_stopping_waits_for_warmup(working_directory, options):
    text = f'input 2\ndense 8 tanh\ndense 2 softmax\nlabels outside inside\ntrain data="{EXAMPLES / "circle.csv"}"'
    model = create_model(
        parse_spec(f"{text} validation=0.3 {options}", working_directory / "net.cellnet")
    ).load_weights()
    assert model.classification_metrics.accuracy > 0.84


@pytest.mark.slow
def test_early_stopping_ends_run_without_progress(working_directory):
    np.savez("data.npz", x=np.zeros((20, 1)), y=np.arange(20.0))
    text = "input 1\ndense 1 relu weights=[[0]] bias=[-1]\ntrain data=data.npz validation=0.3 batch=1 epochs=1000"
    messages = []
    create_model(parse_spec(text, working_directory / "net.cellnet")).load_weights(
        lambda done, total, message: messages.append(message)
    )
    assert len(messages) == 143 and "stopped early" in messages[-1]  # 2,000 steps, at 14 an epoch
