"""Convert the functions of `signatures.py` to the package's LiteRT files."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_pain.faces import signatures
from keras_pain.faces.geometry import PATCH_SIZE
from keras_pain.faces.opencv_backend import DETECTOR_FILE, QUANTIZED_DETECTOR_FILE, REFINER_FILE
from keras_pain.faces.training.scenes import SCENE_SIZE, SceneGenerator
from keras_pain.utils.litert_converter import convert_function

CALIBRATION_SCENE_COUNT = 200


def write_litert_files(examples: Path) -> None:
    """Convert the current weights. Scenes from the `examples` directory calibrate the int8 file."""
    # XNNPACK needs a valid shape at conversion. LiteRT resizes `images` later.
    images = tf.TensorSpec((1, SCENE_SIZE, SCENE_SIZE, 3), name="images")
    patches, boxes = (
        tf.TensorSpec((1, PATCH_SIZE, PATCH_SIZE, 3), name="patches"),
        tf.TensorSpec((1, 4), name="boxes"),
    )
    detect = tf.function(signatures.detect, [images], autograph=False)
    refine = tf.function(signatures.refine, [patches, boxes], autograph=False)
    generator = SceneGenerator(examples)
    scenes = [generator.generate_scene()[0][None].astype(np.float32) for _ in range(CALIBRATION_SCENE_COUNT)]

    DETECTOR_FILE.write_bytes(convert_function("detect", detect, tf.Module()))
    QUANTIZED_DETECTOR_FILE.write_bytes(
        convert_function("detect", detect, tf.Module(), calibration_images=scenes)
    )
    REFINER_FILE.write_bytes(convert_function("refine", refine, tf.Module()))
