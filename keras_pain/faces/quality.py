"""Check whether an aligned face is complete and sharp. `xp` is `numpy` or `keras.ops`."""

from typing import Any

import numpy as np

from keras_pain.faces.detections import get_landmarks
from keras_pain.faces.geometry import Array, get_side_lengths
from keras_pain.faces.template import CROP_SIZE, LANDMARK_TEMPLATE
from keras_pain.scoring.status import MIN_EYE_DISTANCE, STATUSES, Status

_CENTRAL_SAMPLES = slice(CROP_SIZE // 4, CROP_SIZE * 3 // 4, 2)  # Brows, eyes and nose, as 48 by 48 samples.
# Samples are summed in cells of 3 by 4, since a camera's noise would otherwise count as detail.
_ROW_POOLING = np.eye(16, dtype=np.float32).repeat(3, axis=1)
_COLUMN_POOLING = np.eye(12, dtype=np.float32).repeat(4, axis=0)
_CURVATURES, _SLOPES = np.diff(_ROW_POOLING, 2, axis=0), np.diff(_ROW_POOLING, axis=0)
_SLOPES -= _SLOPES.mean(axis=0)  # A constant gradient is lighting, not blur.

EYE_DISTANCE = LANDMARK_TEMPLATE[1][0] - LANDMARK_TEMPLATE[0][0]  # In box sides.
MIN_SHARPNESS = 0.7  # Below this a face has less detail than one that is too small.
FILLER_GREY = 128  # The value that a JPEG decoder outputs where the file has no more data.


def compute_sharpness(crops: Array, xp: Any = np) -> Array:
    """Return the ratio `[N]` of curvature to gradient energy in uint8 `crops`: about 1.6 for a sharp face.

    The ratio does not depend on contrast. It is the lower of the vertical and horizontal values, because
    motion blurs in one direction.
    """
    green = crops[:, _CENTRAL_SAMPLES, _CENTRAL_SAMPLES, 1]
    both = xp.stack([green, xp.swapaxes(green, 1, 2)], axis=1)
    strips = xp.matmul(xp.array(both, dtype="float32"), _COLUMN_POOLING)  # [N, 2, 48, 12]
    curvatures, slopes = (
        xp.sum(xp.square(xp.matmul(rows, strips)), axis=(2, 3)) for rows in (_CURVATURES, _SLOPES)
    )
    return xp.min(curvatures / (slopes + 1), axis=1)


def check_crop_quality(detections: Array, crops: Array, size: Array, xp: Any = np) -> Array:
    """Return the status `[N]` of each face before the pain network runs, as indices into `STATUSES`.

    Args:
        detections: `[N, DETECTION_SIZE]`.
        crops: uint8 `[N, 192, 192, 3]`.
        size: The image's width and height, or `[N, 1, 2]` for faces from several images.
    """
    eye_distances, landmarks = EYE_DISTANCE * get_side_lengths(detections, xp), get_landmarks(detections, xp)
    tolerance = 0.1 * eye_distances[:, None, None]  # A tight crop may just clip the mouth's corners.
    is_outside = xp.any(xp.logical_or(landmarks < -tolerance, landmarks > size + tolerance), axis=(1, 2))
    statuses = xp.where(is_outside, STATUSES.index(Status.CUT_OFF), check_crop_pixels(crops, xp))
    return xp.where(eye_distances < MIN_EYE_DISTANCE, STATUSES.index(Status.TOO_SMALL), statuses)


def check_crop_pixels(crops: Array, xp: Any = np) -> Array:
    """The status index `[N]` that each crop's pixels alone determine: ok, blurred or cut_off."""
    # The middle of the face only, so that a studio's grey backdrop does not count.
    inner = crops[:, CROP_SIZE // 4 : CROP_SIZE * 7 // 8 : 4, CROP_SIZE // 4 : CROP_SIZE * 3 // 4 : 4]
    red, green, blue = (xp.equal(inner[..., channel], FILLER_GREY) for channel in range(3))
    filler = red & green & blue  # [N, 30, 24]
    is_filled = xp.count_nonzero(filler, axis=(1, 2)) > filler.shape[1] * filler.shape[2] // 7
    blurred = xp.where(compute_sharpness(crops, xp) < MIN_SHARPNESS, STATUSES.index(Status.BLURRED), 0)
    return xp.where(is_filled, STATUSES.index(Status.CUT_OFF), blurred)
