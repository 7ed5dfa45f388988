"""Export TensorFlow graphs to LiteRT, which runs them without the seconds that importing TensorFlow takes."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from keras_pain.utils.tensorflow_setup import suppress_native_stderr


def convert_function(
    signature: str, function: Any, owner: tf.Module, *, calibration_images: Sequence[NDArray[np.float32]] = ()
) -> bytes:
    """Return a LiteRT file of built-in ops.

    Args:
        signature: The name of its one signature.
        function: A `tf.function` with an input signature.
        owner: Holds the variables of `function`.
        calibration_images: Typical inputs, from 0 to 255. With them the file is quantized to int8, and takes
            uint8 images.
    """
    with tempfile.TemporaryDirectory() as directory, suppress_native_stderr():
        tf.saved_model.save(owner, directory, signatures={signature: function})
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        if calibration_images:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([images] for images in calibration_images)
            converter.inference_input_type = tf.uint8
        return bytes(converter.convert())
