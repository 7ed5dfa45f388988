"""The columns of a detection: one row of numbers that describes a possible face."""

from typing import Any

import numpy as np

from keras_pain.faces.geometry import Array

BOX = slice(0, 4)  # A rotated box; see `geometry.py`.
LOGIT = 4  # The log-odds that this is a face. A row of the detector network ends here.
REFINER_LOGIT = 5  # The refiner's part of `LOGIT`, which tolerates a box that does not fit yet.
MOVEMENT = 6  # The largest change of a value of `BOX` in the last refinement, in box sides.
LANDMARKS = slice(7, 17)  # x and y of the eye centres, the nose tip and the mouth corners.
DETECTION_SIZE = 17

FACE_EXTENT = np.array([0.76, 1.03], np.float32)  # A face's width and height, in box sides.


def get_landmarks(detections: Array, xp: Any = np) -> Array:
    """Return the landmarks `[N, 5, 2]` of `detections`."""
    return xp.reshape(detections[:, LANDMARKS], (-1, 5, 2))


def compute_upright_boxes(detections: Array, size: Array, xp: Any = np) -> Array:
    """Return x, y, width and height `[N, 4]` of the bounds of each face's ellipse, in an image of `size`."""
    top = xp.square(detections[:, 2:4])
    half_size = xp.sqrt(top * FACE_EXTENT[0] ** 2 + top[:, ::-1] * FACE_EXTENT[1] ** 2) / 2
    start = xp.maximum(detections[:, :2] - half_size, 0.0)
    end = xp.minimum(detections[:, :2] + half_size, size)
    return xp.concatenate([start, xp.maximum(end - start, 0.0)], axis=1)
