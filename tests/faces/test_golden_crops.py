"""The crop cache trusts `DETECTOR_VERSION`. If these crops change, increment it and update the values."""

import cv2
import numpy as np

from keras_pain.faces.detector import DETECTOR_VERSION

GOLDEN_VERSION = 3
# For the first image of two subjects: the rotated box, and the crop's green channel reduced to 3x3.
GOLDEN_BOXES = [[179.06, 128.14, 131.44, 16.48], [156.57, 109.17, 126.85, 13.89]]
GOLDEN_THUMBNAILS = [[153, 49, 22, 158, 43, 33, 175, 99, 84], [134, 191, 167, 147, 157, 125, 139, 173, 147]]


def test_crops_match_detector_version(detector, portraits):
    faces = [detector.detect_faces(pixels)[0] for pixels in portraits[:2]]
    thumbnails = [
        cv2.resize(face.crop[..., 1], (3, 3), interpolation=cv2.INTER_AREA).ravel() for face in faces
    ]
    assert DETECTOR_VERSION == GOLDEN_VERSION
    np.testing.assert_allclose([face.rotated_box for face in faces], GOLDEN_BOXES, atol=0.1)
    np.testing.assert_allclose(thumbnails, GOLDEN_THUMBNAILS, atol=1)
