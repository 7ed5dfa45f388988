import numpy as np
import pytest

from keras_pain.faces.opencv_backend import DETECTOR_FILE
from keras_pain.utils import litert_runner
from keras_pain.utils.concurrency import map_in_threads
from keras_pain.utils.errors import ModelError
from keras_pain.utils.litert_runner import LiteRTRunner


def test_output_does_not_depend_on_other_calls():
    rng = np.random.default_rng(0)
    shapes = [(160, 224), (224, 160), (32, 32), (160, 192), (320, 480)] * 4
    images = [rng.integers(0, 256, (1, *shape, 3), np.uint8) for shape in shapes]
    runner = LiteRTRunner(DETECTOR_FILE)
    actual = list(map_in_threads(lambda image: runner.run(images=image), images, workers=3))
    for image, output in zip(images, actual, strict=True):
        np.testing.assert_array_equal(output, LiteRTRunner(DETECTOR_FILE).run(images=np.float32(image)))


def test_new_threads_reuse_idle_interpreters(monkeypatch):
    runner, images = LiteRTRunner(DETECTOR_FILE), np.zeros((1, 160, 224, 3))
    expected = runner.run(images=images)
    monkeypatch.delattr(litert_runner, "Interpreter")
    for _ in range(3):
        (actual,) = map_in_threads(lambda image: runner.run(images=image), [images])
        np.testing.assert_array_equal(actual, expected)


def test_other_file_is_rejected(tmp_path):
    (tmp_path / "model.tflite").write_bytes(b"not a model")
    with pytest.raises(ModelError, match="damaged, or not a LiteRT file"):
        LiteRTRunner(tmp_path / "model.tflite")
