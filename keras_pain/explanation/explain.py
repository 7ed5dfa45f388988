"""The `explain` workflow: select a face in an image or a video, and collect what explains its score."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keras_pain.explanation.attribution import Activations, compute_occlusion_map, extract_activations
from keras_pain.faces.face import Face
from keras_pain.faces.tracking import Tracker
from keras_pain.inference.predictor import Predictor
from keras_pain.media.frame import Frame
from keras_pain.media.listing import is_video
from keras_pain.media.video import read_video_ahead
from keras_pain.scoring.outputs import Scores
from keras_pain.scoring.pspi import LEVEL_NAMES
from keras_pain.scoring.status import STATUS_DETAILS, STATUSES, Status, score_faces
from keras_pain.utils.console import create_progress_bar
from keras_pain.utils.errors import InputError
from keras_pain.utils.text import escape_control_characters, format_truncated_list

GRID_SIZE, ENCODER_GRID_SIZE = 16, 8  # Of the occlusion map. An encoder is about 100 times slower per crop.
TIME_TOLERANCE = 0.005  # So that a frame's time, rounded to two decimals, selects that frame.


@dataclass(frozen=True)
class Explanation:
    """One face's score and what explains it.

    Attributes:
        source: The file, the frame and the face, in words.
        result: The level, the scores and the model, in words.
        pixels: The image or frame.
        face: The face, in the coordinates of `pixels`.
        scores: Those of this face alone, with a batch dimension of 1.
        activations: See `extract_activations`.
        occlusion_map: See `compute_occlusion_map`.
    """

    source: str
    result: str
    pixels: NDArray[np.uint8]
    face: Face
    scores: Scores
    activations: Activations
    occlusion_map: NDArray[np.floating]


def explain_face(
    predictor: Predictor, path: Path, *, time: float | None = None, face: int | None = None
) -> Explanation:
    """Explain the score that `predict` gives a face: in a video, the score without smoothing.

    Args:
        predictor: The model.
        path: An image or a video.
        time: For a video, seconds from its start. The frame on display at that time is explained.
        face: The face's number, as in `predict`. Defaults to the lowest in the image or frame.

    Raises:
        InputError: If there is no such frame or face, or the face has no score.
    """
    if is_video(path) and time is None:
        raise InputError(f"{path}: a video needs the time of the frame to explain, such as --time 2.5")
    if time is None:
        frame, detected = predictor.detector.detect_faces_in_file(path)
        faces: Mapping[int, Face] = dict(enumerate(detected))
        location = ""
    elif is_video(path):
        frame, faces = _track_faces_until(predictor, path, time)
        location = f", frame {frame.index} at {frame.time:.2f} s"
    else:
        raise InputError(f"{path}: --time applies to a video, and this is not one")
    if frame.pixels is None or not faces:
        raise InputError(f"{path}{location}: {frame.error or STATUS_DETAILS[Status.NO_FACE]}")
    face = min(faces) if face is None else face
    if face not in faces:
        numbers = format_truncated_list(sorted(faces))
        raise InputError(f"{path}{location}: no face {face}; the faces here are numbered {numbers}")

    crop = faces[face].crop
    outputs = predictor.score_crops(crop[None])
    statuses, scores = score_faces(outputs, STATUSES.index(faces[face].status), predictor.spec)
    if (status := STATUSES[statuses[0]]) != Status.OK:
        raise InputError(f"{path}{location}: face {face} has no score to explain: {STATUS_DETAILS[status]}")
    result = f"Level {scores.level[0]}, {LEVEL_NAMES[scores.level[0]]}"
    if scores.pain_score is not None:
        result += f": pain score {scores.pain_score[0]:.1f}, PSPI {scores.pspi[0]:.1f}"
    grid_size = ENCODER_GRID_SIZE if predictor.model.encoder else GRID_SIZE
    return Explanation(
        source=escape_control_characters(f"{path.name}{location}, face {face}"),
        result=escape_control_characters(f"{result} (model: {predictor.name})"),
        pixels=frame.pixels,
        face=faces[face],
        scores=scores,
        activations=extract_activations(predictor.model, crop),
        occlusion_map=compute_occlusion_map(predictor.score_crops, predictor.spec, crop, grid_size=grid_size),
    )


def _track_faces_until(predictor: Predictor, path: Path, time: float) -> tuple[Frame, Mapping[int, Face]]:
    """Tracks from the first frame, because `predict`'s face numbers depend on every earlier frame."""
    tracker = Tracker(predictor.detector)
    selected, end_time, error = None, 0.0, None
    with create_progress_bar(total=time, desc="Tracking faces", unit="s", unit_scale=True) as progress_bar:
        for frame in read_video_ahead(path):
            if frame.time is None:
                error = frame.error
                break
            if selected and frame.time > time + TIME_TOLERANCE:
                return selected
            interval = frame.time - (selected[0].time or 0.0) if selected else 0.0
            selected = frame, {} if frame.pixels is None else tracker.update(frame.pixels, frame.time)
            end_time = frame.time + interval
            progress_bar.update(min(frame.time, time) - progress_bar.n)
    if selected and time <= end_time + TIME_TOLERANCE:
        return selected
    raise InputError(f"{path}: {error or f'ends at {end_time:.2f} s, before --time {time:g}'}")
