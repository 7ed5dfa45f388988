"""Resample an image with OpenCV, from the halved copy at which the result does not alias."""

from math import hypot

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from keras_pain.faces.geometry import get_pyramid_level

type Pixels = NDArray[np.uint8]

BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class ImagePyramid:
    """RGB `pixels` `[H, W, 3]` and their halvings, which are computed on demand."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]

    def get_level(self, level: int) -> Pixels:
        """Return the whole image, halved `level` times."""
        while len(self._levels) <= level:
            self._levels.append(_halve(self._levels[-1]))
        return self._levels[level]

    def sample_box(
        self, box: NDArray[np.float32], scale: float, size: int, border: int, dtype: DTypeLike
    ) -> NDArray:
        """Return `[size, size, 3]` pixels of the rotated `box` enlarged by `scale`."""
        x, y, cos, sin = box.tolist()
        level = int(get_pyramid_level(hypot(cos, sin) * scale / size))
        zoom = 0.5**level
        x, y, cos, sin = x * zoom - 0.5, y * zoom - 0.5, cos * zoom * scale / size, sin * zoom * scale / size
        middle = (size - 1) / 2
        radius = (abs(cos) + abs(sin)) * middle
        height, width = (max(length >> level, 1) for length in self._levels[0].shape[:2])
        (left, right), (top, bottom) = _get_range(x, radius, width), _get_range(y, radius, height)
        matrix = [[cos, -sin, x - left - (cos - sin) * middle], [sin, cos, y - top - (sin + cos) * middle]]
        # To track a face, only its own region is halved.
        halvings = max(level + 1 - len(self._levels), 0)
        rows, columns = slice(top << halvings, bottom << halvings), slice(left << halvings, right << halvings)
        region = self._levels[level - halvings][rows, columns]
        for _ in range(halvings):
            region = _halve(region)
        source = region.astype(dtype, copy=False)
        return np.asarray(cv2.warpAffine(source, np.array(matrix), (size, size), None, BILINEAR, border))


def _halve(pixels: Pixels) -> Pixels:
    """Average each 2x2 block. An odd last row or column is dropped, unless it is the only one."""
    height, width = (max(length // 2, 1) for length in pixels.shape[:2])
    even = pixels[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))


def _get_range(centre: float, radius: float, length: int) -> tuple[int, int]:
    """Return the start and end of the pixels within `radius` of `centre`, or of the nearest pixel."""
    start = min(max(int(centre - radius) - 1, 0), length - 1)
    return start, min(max(int(centre + radius) + 3, start + 1), length)
