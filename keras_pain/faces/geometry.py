"""Rotated square boxes, for NumPy (`xp=numpy`) and for graphs (`xp=keras.ops`).

A rotated box is `(cx, cy, ux, uy)`: its centre, and its top edge as a vector, which gives its side length and
its roll. A face's box is the region of its crop. Coordinates are pixels from the top left corner of the
image, so the centre of the first pixel is (0.5, 0.5).
"""

from typing import Any

import numpy as np

from keras_pain.faces.template import LANDMARK_TEMPLATE

type Array = Any  # An array of `xp`.

MAX_PYRAMID_LEVEL = 7
QUARTER_TURN = np.array([[0, 1], [-1, 0]], np.float32)  # Maps the top edge of a box to its left edge.

# The refiner's input: its side in pixels, and its extent as a multiple of the face's box.
PATCH_SIZE, PATCH_SCALE = 64, 1.2
# The landmarks of a face that fills its box exactly, as fractions of the side, from the centre.
CENTRED_TEMPLATE = np.array(LANDMARK_TEMPLATE, np.float32) - 0.5
MIRRORED_ORDER = [1, 0, 2, 4, 3]  # The index of each landmark's counterpart in a mirrored face.

STRIDES = (8, 16, 32)
CELL_SIZE = STRIDES[-1]
# `[21, 3]`: the x and y of each of the detector's anchors within a cell, and its stride.
ANCHORS = np.array(
    [
        (x + stride / 2, y + stride / 2, stride)
        for stride in STRIDES
        for y in range(0, CELL_SIZE, stride)
        for x in range(0, CELL_SIZE, stride)
    ],
    np.float32,
)
_COLUMN_STEP, _ROW_STEP = CELL_SIZE * np.eye(2, 3, dtype=np.float32)
ANCHOR_SIDE = 4.0  # The side of an anchor's box, in strides.

_MEAN = CENTRED_TEMPLATE.mean(axis=0)
_CORRELATION = np.array([row for x, y in CENTRED_TEMPLATE - _MEAN for row in ([x, -y], [y, x])], np.float32)
_TO_CENTRE = -(_MEAN[0] * np.eye(2) + _MEAN[1] * QUARTER_TURN).astype(np.float32)


def fit_boxes(landmarks: Array, xp: Any = np) -> Array:
    """Compute the boxes `[N, 4]` that map `landmarks` `[N, 5, 2]` onto the template, by least squares."""
    mean = xp.sum(landmarks, axis=1) / 5
    offsets = xp.reshape(landmarks - mean[:, None], (-1, 10))
    # As complex numbers, the best template = offsets / top has top = sum |offsets|^2 / conj(correlation).
    correlation = xp.matmul(offsets, _CORRELATION)  # [N, 2] the sum of offsets * conj(template)
    spread = xp.sum(offsets * offsets, axis=1, keepdims=True)
    top = correlation * spread / (xp.sum(correlation * correlation, axis=1, keepdims=True) + 1e-6)
    return xp.concatenate([mean + xp.matmul(top, _TO_CENTRE), top], axis=1)


def get_side_lengths(boxes: Array, xp: Any = np) -> Array:
    """Return the side `[N]` of each of `boxes` `[N, 4 or more]`."""
    top_x, top_y = boxes[:, 2], boxes[:, 3]
    return xp.sqrt(top_x * top_x + top_y * top_y)


def to_image_coordinates(boxes: Array, points: Array, xp: Any = np) -> Array:
    """Map `points` `[N or 1, P, 2]`, in fractions of each box's side from its centre, to pixels."""
    top = boxes[:, 2:4]
    return boxes[:, None, :2] + xp.matmul(points, xp.stack([top, xp.matmul(top, QUARTER_TURN)], axis=1))


def get_anchors(indices: Array, column_count: Array, xp: Any = np) -> Array:
    """Return x, y and stride `[N, 3]` of the anchors at `indices` of the detector's flattened output."""
    cells = indices // len(ANCHORS)
    columns, rows = (xp.array(i[:, None], "float32") for i in (cells % column_count, cells // column_count))
    return xp.take(ANCHORS, indices % len(ANCHORS), axis=0) + columns * _COLUMN_STEP + rows * _ROW_STEP


def decode_boxes(outputs: Array, anchors: Array, xp: Any = np) -> Array:
    """Convert the detector's `outputs` at `anchors` to boxes `[N, 4]`.

    A row of `outputs` is the face logit, the x and y offsets in strides, the logarithm of the side relative
    to the anchor's, and the direction of the top edge.
    """
    strides, directions = anchors[:, 2:], outputs[:, 4:] + 1e-4  # In int8 a direction can be exactly 0.
    norms = xp.sqrt(xp.square(directions[:, :1]) + xp.square(directions[:, 1:]))
    tops = directions * (xp.exp(outputs[:, 3:4]) * strides * ANCHOR_SIDE / norms)
    return xp.concatenate([anchors[:, :2] + outputs[:, 1:3] * strides, tops], axis=1)


def get_pyramid_level(steps: Array, xp: Any = np) -> Array:
    """Return how often to halve an image so that sampling every `steps`-th pixel does not alias."""
    return xp.minimum(xp.floor(xp.log2(xp.maximum(steps, 1.0)) + 0.5), float(MAX_PYRAMID_LEVEL))


def compute_distances(boxes: Array, others: Array, xp: Any = np) -> Array:
    """Return the distance `[N, M]` between the centres of `boxes` and those of `others`."""
    x, y = (boxes[:, None, axis] - others[None, :, axis] for axis in range(2))
    return xp.sqrt(x * x + y * y)
