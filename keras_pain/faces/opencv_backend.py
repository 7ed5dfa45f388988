"""The face search's backend for NumPy arrays: OpenCV and LiteRT, without TensorFlow.

The float networks' inputs are resampled as floats. OpenCV rounds bytes differently from TensorFlow, and the
search would amplify that into different landmarks. Only the int8 detector, which is approximate, takes bytes.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.detections import BOX, DETECTION_SIZE
from keras_pain.faces.face import Face
from keras_pain.faces.geometry import CELL_SIZE, PATCH_SCALE, PATCH_SIZE
from keras_pain.faces.pyramid import ImagePyramid, Pixels
from keras_pain.faces.search_plan import SearchPlan, plan_search
from keras_pain.faces.template import CROP_SIZE
from keras_pain.utils.litert_runner import LiteRTRunner

type Floats = NDArray[np.float32]

LITERT_FILES = [
    Path(__file__).with_name(f"{name}.tflite") for name in ("detector", "detector_int8", "refiner")
]
DETECTOR_FILE, QUANTIZED_DETECTOR_FILE, REFINER_FILE = LITERT_FILES
# The int8 detector takes about two thirds of the time. The float one, whose boxes equal the SavedModel's,
# is kept for still images up to this input size.
MAX_FLOAT_PIXELS = 250_000


class LiteRTNetworks:
    """The functions of `signatures.py`, converted to LiteRT."""

    def __init__(self) -> None:
        self.detector, self.quantized_detector, self.refiner = map(LiteRTRunner, LITERT_FILES)


class OpenCVBackend:
    """A `search.DetectorBackend` for one image.

    Args:
        pixels: RGB `[H, W, 3]`.
        scale: Source pixels per pixel of `pixels`.
        quantized: Whether to use the int8 detector for small inputs too.
    """

    xp: Any = np

    def __init__(
        self, pixels: Pixels, networks: LiteRTNetworks, *, scale: float = 1.0, quantized: bool = False
    ) -> None:
        self._size, self._scale = (pixels.shape[1], pixels.shape[0]), scale
        self._pyramid = ImagePyramid(pixels)
        self._networks, self._quantized = networks, quantized

    def plan_search(self, fine: bool | None) -> SearchPlan:
        return _get_cached_plan(self._size, self._scale, fine)

    def run_detector(self, level: float, size: Floats) -> Floats:
        width, height = map(int, size.tolist())
        is_quantized = self._quantized or width * height > MAX_FLOAT_PIXELS
        network = self._networks.quantized_detector if is_quantized else self._networks.detector
        dtype: Any = np.uint8 if is_quantized else np.float32
        source = self._pyramid.get_level(int(level)).astype(dtype, copy=False)
        image = np.zeros((height + -height % CELL_SIZE, width + -width % CELL_SIZE, 3), dtype)
        cv2.resize(source, (width, height), image[:height, :width])
        return network.run(images=image[None])[0]

    def run_refiner(self, boxes: Floats) -> Floats:
        detections = np.empty((len(boxes), DETECTION_SIZE), np.float32)
        for index, box in enumerate(boxes):  # A change of batch size costs LiteRT more than a batch saves.
            patch = self._pyramid.sample_box(box, PATCH_SCALE, PATCH_SIZE, cv2.BORDER_REPLICATE, np.float32)
            detections[index] = self._networks.refiner.run(patches=patch[None], boxes=box[None])
        return detections

    def extract_faces(self, detections: Floats) -> list[Face]:
        """Crop the face of each of `detections`, black outside the image."""
        size = np.array(self._size, np.float32)
        return [
            Face(row, self._pyramid.sample_box(row[BOX], 1, CROP_SIZE, cv2.BORDER_CONSTANT, np.uint8), size)
            for row in detections
        ]

    def count_rows(self, rows: Floats) -> int:
        return len(rows)

    def get_indices(self, mask: NDArray[np.bool_]) -> NDArray[np.intp]:
        return mask.nonzero()[0]

    def take_rows(self, rows: Floats, indices: NDArray[np.intp]) -> Floats:
        return rows[indices]

    def run_if(self, condition: bool, function: Callable[[], Floats], default: Floats) -> Floats:
        return function() if condition else default

    def iterate(
        self, step: Callable[[int, Floats], tuple[Floats, Any]], detections: Floats, limit: int
    ) -> Floats:
        for iteration in range(limit):
            detections, is_done = step(iteration, detections)
            if is_done:
                break
        return detections


@lru_cache
def _get_cached_plan(size: tuple[int, int], scale: float, fine: bool | None) -> SearchPlan:
    return plan_search(np.array(size, np.float32), scale, fine, np)
