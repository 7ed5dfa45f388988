"""Align the training photographs and find their landmarks, with MediaPipe's face landmarker."""

from pathlib import Path

import cv2
import mediapipe
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision
from numpy.typing import NDArray
from PIL import Image

from keras_pain.faces.template import CROP_SIZE, LANDMARK_TEMPLATE
from keras_pain.faces.training.photographs import list_training_photographs
from keras_pain.synth.pretraining.photographs import save_photographs
from keras_pain.synth.pretraining.targets import Floats
from keras_pain.synth.rendering.camera import fit_similarity
from keras_pain.utils.console import create_progress_bar

# The face mesh vertex of each of the usual 68 landmarks, and those whose mean is each of the template's five.
MESH_TO_68 = [
    *(127, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 356),
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300, 168, 197, 5, 4, 75, 97, 2, 326, 305),
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),
    *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87),
]
MESH_TO_5 = ([33, 133], [362, 263], [4, 1], [61], [291])
MIN_CONFIDENCE = 0.3


def annotate_photographs(photographs: Path, london: Path, landmarker_path: Path, output_path: Path) -> None:
    """Write every training photograph in which a face is found, for `load_photographs`.

    Args:
        photographs: A directory whose `index.csv` has the columns `path`, `source` and `partition`.
        london: The Face Research Lab London Set. The people in its `held-out.txt` are skipped.
        landmarker_path: MediaPipe's `face_landmarker.task`.
        output_path: The `.npz` file to write.
    """
    options = vision.FaceLandmarkerOptions(
        BaseOptions(str(landmarker_path)),
        min_face_detection_confidence=MIN_CONFIDENCE,
        min_face_presence_confidence=MIN_CONFIDENCE,
    )
    rows = []
    with vision.FaceLandmarker.create_from_options(options) as landmarker:
        for path, source in create_progress_bar(
            list(list_training_photographs(photographs, london)), desc="Aligning"
        ):
            pixels = np.asarray(Image.open(path).convert("RGB"))
            margin = max(pixels.shape) // 6  # MediaPipe misses a face that fills the image.
            padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)))
            for face in landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, padded)).face_landmarks:
                height, width = padded.shape[:2]
                mesh = np.array([(v.x, v.y, v.z) for v in face]) * (width, height, width) - (
                    margin,
                    margin,
                    0,
                )
                rows.append((*_align_photograph(pixels, mesh), source, path.name.startswith("expression")))
    save_photographs(output_path, *zip(*rows, strict=True))


def _align_photograph(pixels: NDArray[np.uint8], mesh: Floats) -> tuple[NDArray[np.uint8], Floats]:
    landmarks = np.array([mesh[indices, :2].mean(axis=0) for indices in MESH_TO_5])
    transform = fit_similarity(landmarks, np.array(LANDMARK_TEMPLATE) * CROP_SIZE)
    scale = float(np.hypot(*transform[0, :2]))
    source = cv2.GaussianBlur(pixels, (0, 0), 0.35 / scale) if scale < 0.75 else pixels  # Against aliasing.
    size = (CROP_SIZE, CROP_SIZE)
    crop = cv2.warpAffine(source, transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    points = mesh[MESH_TO_68]
    aligned = np.column_stack([points[:, :2] @ transform[:, :2].T + transform[:, 2], points[:, 2] * scale])
    return np.asarray(crop, np.uint8), aligned.astype(np.float32)
