import keras
import numpy as np
import pytest

from keras_pain.layers import ChannelAttention
from keras_pain.training.optimizers import ATTENTION_RATE_MULTIPLIER, WarmupCosineAdam


def test_attention_learns_at_a_higher_rate():
    layers = [
        ChannelAttention("zeros", name="attention"),
        keras.layers.Conv2D(1, 1, kernel_initializer="ones"),
    ]
    model = keras.Sequential([keras.Input((4, 4, 3)), *layers])
    model.compile(WarmupCosineAdam(1e-3, step_count=10), "mse")
    model.train_on_batch(np.ones((1, 4, 4, 3)), np.zeros((1, 4, 4, 1)))
    # Adam's first step is the learning rate itself.
    assert layers[0].kernel.numpy() == pytest.approx(-1e-3 * ATTENTION_RATE_MULTIPLIER, rel=0.01)
    assert layers[1].kernel.numpy() - 1 == pytest.approx(-1e-3, rel=0.01)
