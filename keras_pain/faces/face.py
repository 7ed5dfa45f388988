"""A detected face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.detections import BOX, DETECTION_SIZE, LOGIT, compute_upright_boxes, get_landmarks
from keras_pain.faces.quality import check_crop_quality
from keras_pain.faces.template import CROP_SHAPE
from keras_pain.scoring.status import STATUSES, Status


@dataclass(frozen=True, eq=False)
class Face:
    """A face, in the coordinates of the pixels that it was detected in.

    `box` and `status` are computed on first use, which keeps them off the thread that tracks faces.
    """

    detection: NDArray[np.float32]  # [DETECTION_SIZE]
    crop: NDArray[np.uint8]  # [192, 192, 3], aligned to the template
    image_size: NDArray[np.float32]  # Width and height.

    @cached_property
    def box(self) -> tuple[float, float, float, float]:
        """The upright x, y, width and height, within the image."""
        return tuple(compute_upright_boxes(self.detection[None], self.image_size)[0].tolist())

    @cached_property
    def status(self) -> Status:
        """One of ok, too_small, cut_off and blurred."""
        return STATUSES[check_faces([self])[0]]

    @property
    def rotated_box(self) -> NDArray[np.float32]:
        """The region `[4]` of `crop`; see `geometry.py`."""
        return self.detection[BOX]

    @property
    def landmarks(self) -> NDArray[np.float32]:
        """The eye centres, nose tip and mouth corners `[5, 2]`."""
        return get_landmarks(self.detection[None])[0]

    @property
    def logit(self) -> float:
        """The log-odds that this is a face."""
        return float(self.detection[LOGIT])

    @property
    def roll(self) -> float:
        """The face's rotation in the image, in degrees from -180 to 180. Positive is counterclockwise."""
        return math.degrees(math.atan2(-self.rotated_box[3], self.rotated_box[2]))


def check_faces(faces: Sequence[Face]) -> NDArray[np.intp]:
    """Return the index in `STATUSES` of each face's status. A batch costs little more than one face."""
    return check_crop_quality(
        np.reshape([face.detection for face in faces], (-1, DETECTION_SIZE)),
        np.reshape([face.crop for face in faces], (-1, *CROP_SHAPE)),
        np.reshape([face.image_size for face in faces], (-1, 1, 2)),
    )
