import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_pain.models.default import build_default_network
from keras_pain.models.paper import build_paper_network

CROPS = np.random.default_rng(0).uniform(0, 255, (2, 192, 192, 3)).astype(np.float32)


def test_the_papers_network_has_the_stated_shapes():
    network = build_paper_network()
    convolutions = [layer for layer in network.layers if isinstance(layer, keras.layers.Conv2D)]
    assert (len(convolutions), convolutions[0].kernel.shape) == (6, (3, 3, 3, 64))
    assert network.get_layer("features").input.shape == (None, 3, 3, 256)
    np.testing.assert_allclose(network(CROPS).numpy().sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("build", [build_paper_network, build_default_network])
@pytest.mark.parametrize(("stn", "attention"), [(True, False), (False, True)])
def test_a_part_is_absent_or_learns(build, stn, attention):
    network = build(stn=stn, attention=attention)
    present, absent = ("transformer", "attention") if stn else ("attention", "transformer")
    assert absent not in [layer.name for layer in network.layers]
    with tf.GradientTape() as tape:
        loss = network(CROPS)[0, 0]
    assert np.any(tape.gradient(loss, network.get_layer(present).trainable_weights[-1]) != 0)
