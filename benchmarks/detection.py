"""Measure face detection: recall, false positives, and the stability of the landmarks.

DATA_DIRECTORY holds the evaluation sets that docs/faces.md lists: portraits/, london/, stirling/ and videos/.
"""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import cv2
import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.detector import FaceDetector
from keras_pain.faces.face import Face
from keras_pain.faces.geometry import get_side_lengths
from keras_pain.faces.tracking import Tracker
from keras_pain.media.images import read_image
from keras_pain.media.listing import list_inputs
from keras_pain.media.video import read_video

type Pixels = NDArray[np.uint8]

SCENE_SIZES = ((640, 480), (1280, 720), (1920, 1080), (4000, 3000))
EYE_DISTANCES = {"25": (25, 25), "25 to 70": (25, 70)}
ROLL_TOLERANCE = 20  # Degrees.
# People enter this clip and stand with their backs to the camera. A profile shows only as each one leaves.
FACELESS_CLIP = "videos/people-come-and-go.mp4"
FACELESS_FRAMES = ((0, 170), (200, 425), (455, 670), (700, 840), (875, 1175), (1205, 1330), (1365, 1394))


def read_pixels(path: Path) -> Pixels:
    frame = read_image(path)
    if frame.pixels is None:
        raise click.ClickException(f"{path}: {frame.error}")
    return frame.pixels


def print_rate(measure: str, outcomes: Iterable[bool]) -> None:
    values = list(outcomes)
    print(f"| {measure} | {sum(values):,} of {len(values):,} ({np.mean(values):.1%}) |", flush=True)


def paste_face(
    canvas: Pixels, pixels: Pixels, face: Face, centre: tuple[float, float], eye_distance: float, roll: float
) -> None:
    """Draw the image `pixels` on `canvas`, scaled and rotated about its `face`."""
    zoom = eye_distance / float(np.linalg.norm(face.landmarks[1] - face.landmarks[0]))
    resized = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    origin = face.rotated_box[:2] * zoom
    matrix = cv2.getRotationMatrix2D(origin.tolist(), roll - face.roll, 1)
    matrix[:, 2] += centre - origin
    cv2.warpAffine(resized, matrix, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)


def detect_patients(
    detector: FaceDetector,
    patients: list[tuple[Pixels, Face]],
    visitors: list[tuple[Pixels, Face]],
    size: tuple[int, int],
    eye_distances: tuple[float, float],
) -> Iterator[bool]:
    """Yield whether each patient is detected, with the correct roll, beside a large upright visitor."""
    rng, (width, height) = np.random.default_rng(0), size
    # A photograph is slow to make, and goes through a JPEG file so that it is decoded at reduced size.
    is_photograph = size == SCENE_SIZES[-1]
    for index, patient in enumerate(patients[:: 3 if is_photograph else 1]):
        canvas = np.full((height, width, 3), 128, np.uint8)
        centre, roll = (
            (rng.uniform(0.7, 0.85) * width, rng.uniform(0.3, 0.7) * height),
            rng.uniform(-180, 180),
        )
        paste_face(canvas, *patient, centre, rng.uniform(*eye_distances), roll)
        paste_face(canvas, *visitors[index % len(visitors)], (0.22 * width, 0.5 * height), width / 14, 0)
        faces, scale = (
            detect_in_jpeg(detector, canvas) if is_photograph else (detector.detect_faces(canvas), 1)
        )
        yield any(
            np.linalg.norm(face.rotated_box[:2] - np.divide(centre, scale))
            < 0.25 * get_side_lengths(face.rotated_box[None])[0]
            and abs((face.roll - roll + 180) % 360 - 180) < ROLL_TOLERANCE
            for face in faces
        )


def detect_in_jpeg(detector: FaceDetector, pixels: Pixels) -> tuple[list[Face], float]:
    """Return the faces of `pixels` saved as a JPEG file, and the scale of their coordinates."""
    with tempfile.TemporaryDirectory() as directory:
        cv2.imwrite(path := f"{directory}/scene.jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        frame, faces = detector.detect_faces_in_file(path)
    return faces, frame.scale


def measure_jitter(detector: FaceDetector, pixels: Pixels) -> float:
    """Return the landmarks' RMS deviation, in eye distances, while the image drifts and has sensor noise."""
    rng, tracker, positions = np.random.default_rng(0), Tracker(detector), []
    for index in range(12):
        shift = np.array([1.3, 0.7]) * index
        moved = cv2.warpAffine(pixels, np.c_[np.eye(2), shift], pixels.shape[1::-1])
        noisy = cv2.add(moved, 3 * rng.standard_normal(moved.shape, np.float32), dtype=cv2.CV_8U)
        positions.append(tracker.update(np.asarray(noisy), index / 30)[0].landmarks - shift)
    eye_distance = np.linalg.norm(positions[0][1] - positions[0][0])
    return float(np.sqrt(np.var(positions, axis=0).sum(axis=1).mean()) / eye_distance)


def read_index(directory: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((directory / "index.csv").read_text().splitlines()))


@click.command(help=__doc__)
@click.argument("data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--objects", type=click.Path(exists=True), help="A directory of images without faces.")
def main(data_directory: Path, objects: str | None) -> None:
    detector = FaceDetector()

    def detect_largest_faces(paths: Iterable[Path]) -> list[tuple[Pixels, Face]]:
        return [
            (pixels, face) for pixels in map(read_pixels, paths) for face in detector.detect_faces(pixels)[:1]
        ]

    stirling, london, portraits = (data_directory / name for name in ("stirling", "london", "portraits"))
    patients = detect_largest_faces(
        stirling / row["path"] for row in read_index(stirling) if row["expression"] != "yaw90"
    )
    held_out = (london / "held-out.txt").read_text().split()
    visitors = detect_largest_faces(london / "neutral_front" / f"{person}_03.jpg" for person in held_out)

    print("| Measure | Result |\n|---|---|")
    for size in SCENE_SIZES:
        for name, distances in EYE_DISTANCES.items():
            measure = f"Patient found beside a visitor, any roll, {size[0]}x{size[1]}, eyes {name} px apart"
            print_rate(measure, detect_patients(detector, patients, visitors, size, distances))

    paths = [portraits / row["path"] for row in read_index(portraits) if row["partition"] == "test"]
    everyday = detect_largest_faces(path for path in paths if "fairface" in path.parts)
    outcomes = detect_patients(detector, everyday, visitors, SCENE_SIZES[1], EYE_DISTANCES["25 to 70"])
    print_rate("FairFace face found beside a visitor, any roll, 1280x720, eyes 25 to 70 px apart", outcomes)
    print_rate("Face found in a portrait", (bool(detector.detect_faces(read_pixels(path))) for path in paths))

    tracker, has_tracked_face, has_detected_face = Tracker(detector), [], []
    for index, frame in enumerate(read_video(data_directory / FACELESS_CLIP)):
        assert frame.pixels is not None and frame.time is not None, frame.error
        faces = tracker.update(frame.pixels, frame.time)
        if any(start <= index < end for start, end in FACELESS_FRAMES):
            has_tracked_face.append(bool(faces))
            has_detected_face.append(bool(detector.detect_faces(frame.pixels)))
    print_rate("Face reported in a video frame without one", has_tracked_face)
    print_rate("The same frames as still images", has_detected_face)
    if objects:
        outcomes = (bool(detector.detect_faces_in_file(path)[1]) for path in list_inputs([objects]))
        print_rate("Face reported in an image of an object", outcomes)

    jitter = np.mean([measure_jitter(detector, pixels) for pixels, _ in patients[::10]])
    print(f"| Landmark jitter in video, of the eye distance | {jitter:.2%} |")


if __name__ == "__main__":
    main()
