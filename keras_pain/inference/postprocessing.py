"""From the faces of a frame to its predictions."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.face import Face, check_faces
from keras_pain.inference.baseline import RunningBaseline
from keras_pain.inference.prediction import Prediction, get_box_fields, get_score_fields
from keras_pain.inference.reference import FaceOutput, Reference, ReferenceAssigner, Span
from keras_pain.inference.smoothing import Smoother
from keras_pain.media.frame import Frame
from keras_pain.scoring.outputs import OutputSpec, decode_outputs
from keras_pain.scoring.reference import clip_correction, subtract_reference
from keras_pain.scoring.status import MAX_FACES, STATUS_DETAILS, STATUSES, Status, compute_statuses

NO_REFERENCE_DETAIL = "no reference applied: this may be someone else"

type FrameDetections = tuple[Frame, Mapping[int, Face]]  # Faces by track ID.


class FrameOutput(NamedTuple):
    """A frame and the model's output for each of its faces; None if there are more than `MAX_FACES`."""

    frame: Frame
    faces: list[FaceOutput] | None


def score_frames(
    score_crops: Callable[[list[NDArray[np.uint8]]], NDArray[np.float32]],
    spec: OutputSpec,
    frames: Sequence[FrameDetections],
) -> list[FrameOutput]:
    """Run the model on the faces of several frames at once, while its weights are in the CPU cache."""
    faces = [face for _, by_id in frames if len(by_id) <= MAX_FACES for face in by_id.values()]
    outputs = score_crops([face.crop for face in faces])
    statuses = compute_statuses(outputs, check_faces(faces), spec)
    results = zip((STATUSES[index] for index in statuses), outputs, strict=True)

    def collect_outputs(by_id: Mapping[int, Face]) -> list[FaceOutput] | None:
        if len(by_id) > MAX_FACES:
            return None
        return [FaceOutput(track_id, f.box, *next(results), f.landmarks) for track_id, f in by_id.items()]

    return [FrameOutput(frame, collect_outputs(by_id)) for frame, by_id in frames]


class Postprocessor:
    """Converts the outputs for one image, or for the frames of one video in order, to predictions."""

    def __init__(
        self, model_name: str, spec: OutputSpec, reference: Reference | Span | None, *, smooth: bool
    ) -> None:
        self._model_name = model_name
        self._spec = spec
        self._assigner = ReferenceAssigner(reference, spec)
        self._smooth = smooth
        # Bounded by the number of tracks that the tracker retains.
        self._get_track_state = lru_cache(MAX_FACES)(lambda track_id: (Smoother(spec), RunningBaseline()))

    def process_frame(self, frame_output: FrameOutput) -> list[Prediction]:
        """Return a prediction for each face of the next frame, or one that says why there is none."""
        frame, faces = frame_output
        source: dict[str, Any] = {
            "path": frame.path,
            "frame": frame.index,
            "time": None if frame.time is None else round(frame.time, 6),
            "model": self._model_name,
        }
        if frame.error:
            return [Prediction(**source, status=Status.UNREADABLE, detail=frame.error)]
        self._assigner.update(frame.path, frame.time, faces or [])
        if not faces:
            status = Status.TOO_MANY_FACES if faces is None else Status.NO_FACE
            return [Prediction(**source, status=status, detail=STATUS_DETAILS[status])]
        return [
            Prediction(
                **source,
                face=face.track_id,
                status=face.status,
                landmarks=None if face.landmarks is None else (face.landmarks * frame.scale).tolist(),
                **get_box_fields(face.box, frame.scale),
                **self._score_face(face, frame.time),
            )
            for face in faces
        ]

    def _score_face(self, face: FaceOutput, timestamp: float | None) -> dict[str, Any]:
        if face.status != Status.OK:
            return {"detail": STATUS_DETAILS[face.status]}
        outputs = uncorrected = face.outputs[None]
        if self._smooth and timestamp is not None:
            smoother, baseline = self._get_track_state(face.track_id)
            outputs = uncorrected = smoother.update(face.outputs, timestamp)[None]
            if self._spec.has_reference_columns:
                uncorrected = baseline.apply_correction(outputs, timestamp)
        scores, reference = decode_outputs(uncorrected, self._spec), self._assigner.reference
        if reference and face.track_id == self._assigner.track_id:
            # The limits apply to the score that the row would have had, the running baseline included.
            corrected = clip_correction(subtract_reference(outputs, reference.outputs), uncorrected)
            return get_score_fields(decode_outputs(corrected, self._spec), 0, scores.pspi[0])
        return {"detail": NO_REFERENCE_DETAIL if reference else "", **get_score_fields(scores, 0)}
