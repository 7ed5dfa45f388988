"""Convert a Keras network to LiteRT."""

import keras
import tensorflow as tf

from keras_pain.utils.litert_converter import convert_function


def convert_network(network: keras.Model) -> bytes:
    """Return a LiteRT file whose signature `score` runs `network` on a batch of one.

    Its inputs are named as in the network's dictionary of inputs; a single input is named `crops`. On a CPU
    a batch of one is as fast as a larger one, and a score cannot depend on the other items of a batch.
    """
    has_named_inputs = isinstance(network.input, dict)
    inputs = network.input if has_named_inputs else {"crops": network.inputs[0]}
    owner = tf.Module()
    owner.weights = [weight.value for weight in network.variables]
    owner.score = tf.function(
        lambda batch: {"heads": network(batch if has_named_inputs else batch["crops"], training=False)},
        input_signature=[{name: tf.TensorSpec((1, *x.shape[1:]), name=name) for name, x in inputs.items()}],
        autograph=False,
    )
    return convert_function("score", owner.score, owner)
