"""Export a model as a SavedModel for TF Serving, or as one Keras or LiteRT file."""

import time
from importlib.resources import files
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_pain.faces.detector import FaceDetector
from keras_pain.faces.template import CROP_SHAPE
from keras_pain.inference.named_outputs import build_named_output_model
from keras_pain.models.saving import StoredModel
from keras_pain.serving.signatures import Signatures
from keras_pain.serving.warmup import write_warmup
from keras_pain.utils.errors import ModelError, OutputError
from keras_pain.utils.files import write_directory_atomically
from keras_pain.utils.litert_converter import convert_function
from keras_pain.utils.output_file import write_output_file

RETRY_SECONDS = 0.5


def export_file(model: StoredModel, path: Path, *, overwrite: bool = False) -> None:
    """Write a model from aligned crops to named outputs as one file.

    Args:
        model: The model to export.
        path: A `.keras` file, or else a LiteRT file for one crop at a time.
        overwrite: Replace `path` even if it is not an earlier export of the same model.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    inputs = [model.directory / name for name in model.file_names]
    with write_output_file(path, inputs=inputs, overwrite=overwrite) as temporary_path:
        network = model.load_network()
        _check_finite_weights(network)
        named_model = build_named_output_model(network)
        if path.suffix == ".keras":
            named_model.save(temporary_path)
        else:
            temporary_path.write_bytes(_convert_named_model(named_model))


def export_version(network: keras.Model, base: Path) -> Path:
    """Write the SavedModel `base/N`, one past the highest version there, and return it.

    The version appears in one rename, so the server never sees a partial one.
    """
    while True:
        versions = [int(entry.name) for entry in base.glob("*") if entry.name.isdecimal()]
        directory = base / str(max(versions, default=0) + 1)
        try:
            # Not private: the server runs as another user, and an export identifies no subject.
            with write_directory_atomically(directory, private=False) as temporary_path:
                write_saved_model(network, temporary_path)
            return directory
        except OutputError:  # Another export is writing this version, or has just done so.
            time.sleep(RETRY_SECONDS)


def write_saved_model(network: keras.Model, directory: Path) -> None:
    """Write a float32 network, preceded by image decoding and face detection, with warm-up requests."""
    _check_finite_weights(network)
    signatures = Signatures(network)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(signatures.pipeline, str(directory), signatures.trace_functions(), options)
        write_warmup(directory, _build_warmup_requests())
    except tf.errors.OpError as error:  # How TensorFlow reports a full or read-only disk.
        raise OSError(f"cannot write the SavedModel ({error.message.splitlines()[0]})") from error


def _convert_named_model(model: keras.Model) -> bytes:
    owner = tf.Module()
    owner.weights = [variable.value for variable in model.variables]
    owner.predict = tf.function(
        lambda crops: model(crops, training=False),
        input_signature=[tf.TensorSpec((1, *CROP_SHAPE), name="crops")],
        autograph=False,
    )
    return convert_function("serving_default", owner.predict, owner)


def _check_finite_weights(network: keras.Model) -> None:
    if not all(np.isfinite(weight.numpy()).all() for weight in network.weights):
        raise ModelError("the model's weights contain NaN or infinity, so it cannot be exported")


def _build_warmup_requests() -> dict[str, dict[str, Any]]:
    """Requests for a face of the sample study, which is rendered: no patient's face goes into an export."""
    detector = FaceDetector()
    paths = sorted(Path(str(files("keras_pain_data"))).rglob("*.jpg"))
    image, crop = next(
        (path.read_bytes(), face.crop) for path in paths for face in detector.detect_faces_in_file(path)[1]
    )
    return {
        "serving_default": {"image_bytes": [image]},
        "with_reference": {"image_bytes": [image], "reference_bytes": [image]},
        "crops": {"crops": crop[None]},
    }
