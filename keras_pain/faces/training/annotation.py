"""Label photographs with the published YuNet weights and MediaPipe's face landmarker."""

from collections import defaultdict
from pathlib import Path

import cv2
import mediapipe
import numpy as np
from mediapipe.tasks.python import vision
from numpy.typing import NDArray

from keras_pain.faces.training.examples import Example, read_rgb, write_examples
from keras_pain.faces.training.photographs import list_training_photographs

# The face mesh vertices whose mean is each landmark. Eye corners, unlike irises, stay put in a blink.
MESH_INDICES = ([33, 133], [362, 263], [4], [61], [291])
DETECTION_SIZE = 160
MAX_FACE_HEIGHT = 150  # Pixels. Larger faces are reduced: the networks see no finer detail.
MAX_DISAGREEMENT = 0.1  # Mean distance between the two models' landmarks, as a fraction of the face height.


def annotate_photographs(portraits: Path, london: Path, models: Path, output_directory: Path) -> None:
    """Write the training partition of both image sets as labelled examples.

    Args:
        portraits: Directory whose `index.csv` has the columns `path`, `source` and `partition`.
        london: The Face Research Lab London Set. The people in its `held-out.txt` are skipped.
        models: Directory that contains `yunet_n_dynamic.onnx` and `face_landmarker.task`.
        output_directory: Destination of `write_examples`.
    """
    paths = defaultdict(list)
    for path, source in list_training_photographs(portraits, london):
        paths[source].append(path)

    size = (DETECTION_SIZE, DETECTION_SIZE)
    detector = cv2.FaceDetectorYN.create(str(models / "yunet_n_dynamic.onnx"), "", size, score_threshold=0.4)
    with vision.FaceLandmarker.create_from_model_path(str(models / "face_landmarker.task")) as landmarker:
        for source, source_paths in paths.items():
            examples = (_annotate_image(read_rgb(path), detector, landmarker) for path in source_paths)
            write_examples(output_directory, source, filter(None, examples))


def _annotate_image(
    pixels: NDArray[np.uint8], detector: cv2.FaceDetectorYN, landmarker: vision.FaceLandmarker
) -> Example | None:
    """Label the largest face and erase the others. Returns None if there is no face."""
    scale = DETECTION_SIZE / max(pixels.shape)
    reduced = cv2.resize(pixels[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    padding = [(0, DETECTION_SIZE - length) for length in reduced.shape[:2]]
    detections = detector.detect(np.pad(reduced, [*padding, (0, 0)]))[1]
    if detections is None:
        return None
    face, *others = sorted(detections / scale, key=lambda row: -row[2] * row[3] * row[14])
    landmarks, face_height = face[4:14].reshape(5, 2), face[3]

    margin = round(face_height / 4)  # MediaPipe misses a face that fills the image.
    padded = cv2.copyMakeBorder(pixels, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    is_precise = False
    for mesh in landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, padded)).face_landmarks:
        vertices = np.array([(vertex.x, vertex.y) for vertex in mesh]) * padded.shape[1::-1] - margin
        candidate = np.array([vertices[indices].mean(axis=0) for indices in MESH_INDICES])
        if np.linalg.norm(candidate - landmarks, axis=1).mean() < MAX_DISAGREEMENT * face_height:
            landmarks, is_precise = candidate, True

    for other in others:
        x, y, width, height = map(int, other[:4])
        if not any(x < point_x < x + width and y < point_y < y + height for point_x, point_y in landmarks):
            cv2.rectangle(pixels, (x, y), (x + width, y + height), cv2.mean(pixels), cv2.FILLED)
    scale = min(MAX_FACE_HEIGHT / float(face_height), 1)
    resized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return Example(np.asarray(resized, np.uint8), (landmarks * scale).astype(np.float32), is_precise)
