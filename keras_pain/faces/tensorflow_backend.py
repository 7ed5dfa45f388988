"""The face search's backend for TensorFlow graphs, which the SavedModel uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_pain.faces import signatures
from keras_pain.faces.detections import BOX, DETECTION_SIZE, compute_upright_boxes, get_landmarks
from keras_pain.faces.geometry import (
    CELL_SIZE,
    MAX_PYRAMID_LEVEL,
    PATCH_SCALE,
    PATCH_SIZE,
    get_pyramid_level,
    get_side_lengths,
    to_image_coordinates,
)
from keras_pain.faces.quality import check_crop_quality
from keras_pain.faces.search import search_faces
from keras_pain.faces.search_plan import SearchPlan, plan_search
from keras_pain.faces.template import CROP_SIZE
from keras_pain.layers import BilinearSampler


class Faces(NamedTuple):
    """The attributes of `face.Face` for the faces in one image, largest first."""

    boxes: tf.Tensor  # [N, 4]
    landmarks: tf.Tensor  # [N, 5, 2]
    crops: tf.Tensor  # [N, 192, 192, 3]
    statuses: tf.Tensor  # [N] indices into `status.STATUSES`


class GraphFaceDetector(tf.Module):
    """Detects and aligns faces with operations that TF Serving has."""

    @tf.function(
        input_signature=[tf.TensorSpec((None, None, 3), tf.uint8), tf.TensorSpec(())], autograph=False
    )
    def detect_faces(self, pixels: tf.Tensor, scale: tf.Tensor) -> Faces:
        """The graph's equivalent of `FaceDetector.detect_faces`."""
        backend = TensorFlowBackend(pixels, scale)
        return backend.extract_faces(search_faces(backend))


class TensorFlowBackend:
    """A `search.DetectorBackend` for uint8 RGB `pixels` `[H, W, 3]`.

    The levels of the image pyramid are stacked in an atlas, each with a black border, so that one call of the
    sampler reads every box from the level that suits it.
    """

    xp: Any = keras.ops

    def __init__(self, pixels: tf.Tensor, scale: tf.Tensor) -> None:
        # As rows of `3 * width` values, because TensorFlow is several times slower along an axis of three.
        pyramid = [tf.reshape(pixels, (tf.shape(pixels)[0], -1))]
        for _ in range(MAX_PYRAMID_LEVEL):
            pyramid.append(_halve(pyramid[-1]))
        shapes = tf.stack([tf.shape(level) for level in pyramid])
        paddings = [[[1, 1], [3, shapes[0, 1] + 3 - tf.shape(level)[1]]] for level in pyramid]
        atlas = tf.concat(list(map(tf.pad, pyramid, paddings, strict=True)), axis=0)
        self._atlas = tf.reshape(atlas, (1, tf.shape(atlas)[0], -1, 3))
        self._sizes = tf.cast(tf.stack([shapes[:, 1] // 3, shapes[:, 0]], axis=1), tf.float32)
        tops = tf.cumsum(self._sizes[:, 1] + 2, exclusive=True)
        self._origins = tf.stack([tf.ones_like(tops), tops + 1], axis=1)
        self._scale = scale

    def plan_search(self, fine: bool | None) -> SearchPlan:
        return plan_search(self._sizes[0], self._scale, fine, self.xp)

    def run_detector(self, level: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        index, size = tf.cast(level, tf.int32), tf.cast(size, tf.int32)
        origin, extent = tf.cast(self._origins[index], tf.int32), tf.cast(self._sizes[index], tf.int32)
        pixels = tf.slice(self._atlas, [0, origin[1], origin[0], 0], [1, extent[1], extent[0], 3])
        padding = -size % CELL_SIZE
        images = tf.image.resize(pixels, size[::-1])
        images = tf.pad(images, [[0, 0], [0, padding[1]], [0, padding[0]], [0, 0]])
        return signatures.detect(tf.ensure_shape(images, (1, None, None, 3)))[0]

    def run_refiner(self, boxes: tf.Tensor) -> tf.Tensor:
        patches = self._sample_boxes(boxes * [1, 1, PATCH_SCALE, PATCH_SCALE], PATCH_SIZE, border=0.0)
        return signatures.refine(patches, boxes)

    def extract_faces(self, detections: tf.Tensor) -> Faces:
        """Crop the face of each of `detections`, black outside the image."""
        crops = tf.cast(self._sample_boxes(detections[:, BOX], CROP_SIZE, border=1.0) + 0.5, tf.uint8)
        return Faces(
            boxes=compute_upright_boxes(detections, self._sizes[0], self.xp),
            landmarks=get_landmarks(detections, self.xp),
            crops=crops,
            statuses=tf.cast(check_crop_quality(detections, crops, self._sizes[0], self.xp), tf.int32),
        )

    def count_rows(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.shape(rows)[0]

    def get_indices(self, mask: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.where(mask)[:, 0], tf.int32)

    def take_rows(self, rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(rows, indices)

    def run_if(
        self, condition: tf.Tensor, function: Callable[[], tf.Tensor], default: tf.Tensor
    ) -> tf.Tensor:
        return tf.cond(condition, function, lambda: default)

    def iterate(
        self, step: Callable[[Any, tf.Tensor], tuple[tf.Tensor, Any]], detections: tf.Tensor, limit: tf.Tensor
    ) -> tf.Tensor:
        scalar = tf.TensorShape(())
        return tf.while_loop(
            lambda iteration, _, is_done: (iteration < limit) & ~is_done,
            lambda iteration, rows, _: (iteration + 1, *step(iteration, rows)),
            (0, detections, False),
            shape_invariants=(scalar, tf.TensorShape((None, DETECTION_SIZE)), scalar),
        )[1]

    def _sample_boxes(self, boxes: tf.Tensor, size: int, border: float) -> tf.Tensor:
        """Return float pixels `[N, size, size, 3]`. Outer points move to `border` pixels past the edge."""
        steps = (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5
        fractions = tf.reshape(tf.stack(tf.meshgrid(steps, steps), axis=-1), (1, -1, 2))
        levels = get_pyramid_level(get_side_lengths(boxes, self.xp) / size, self.xp)[:, None]
        points = to_image_coordinates(boxes / 2**levels, fractions, self.xp) - 0.5  # [N, size * size, 2]
        indices = tf.cast(levels, tf.int32)
        points = tf.maximum(tf.minimum(points, tf.gather(self._sizes, indices) - 1 + border), -border)
        last = tf.cast(tf.stack([tf.shape(self._atlas)[2], tf.shape(self._atlas)[1]]) - 1, tf.float32)
        grid = (points + tf.gather(self._origins, indices)) * (2 / last) - 1
        pixels = BilinearSampler(dtype="float32").call([self._atlas, grid[None]])
        return tf.reshape(pixels, (-1, size, size, 3))


def _halve(rows: tf.Tensor) -> tf.Tensor:
    """Average each 2x2 block of an image `[H, 3 * W]`, as `pyramid._halve` does, rounding included."""
    height, width = tf.shape(rows)[0], tf.shape(rows)[1] // 3
    even_rows = 2 * tf.range(tf.maximum(height // 2, 1))
    upper, lower = (tf.gather(rows, tf.minimum(even_rows + step, height - 1)) for step in range(2))
    sums = tf.tile(tf.cast(upper, tf.float32) + tf.cast(lower, tf.float32), (1, tf.where(width > 1, 1, 2)))
    pairs = tf.reshape(sums[:, : 6 * tf.maximum(width // 2, 1)], (-1, 6))
    means = pairs @ np.tile(np.eye(3, dtype=np.float32) / 4, (2, 1))
    return tf.cast(tf.reshape(means, (tf.size(even_rows), -1)) + 0.5, tf.uint8)
