"""Track faces through a video, so that each person keeps one id."""

from dataclasses import dataclass
from math import dist, exp, hypot, inf, log

import cv2
import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.detections import LOGIT
from keras_pain.faces.detector import FaceDetector
from keras_pain.faces.face import Face
from keras_pain.faces.opencv_backend import OpenCVBackend
from keras_pain.faces.search import (
    DETECTION_THRESHOLD,
    NO_DETECTIONS,
    deduplicate_detections,
    refine_boxes,
    search_faces,
)
from keras_pain.scoring.status import MAX_FACES

# All times are seconds. A longer step between two frames counts as this one, so that in a time-lapse a face
# that was in the previous frame keeps its id.
MAX_TIME_STEP = 0.5
MAX_SEARCH_INTERVAL = 0.45  # While every known face is tracked. Otherwise each frame is searched.
MAX_FINE_SEARCH_INTERVAL = 4.0  # While any face is tracked. Otherwise it is `MAX_SEARCH_INTERVAL`.

TRACKING_THRESHOLD = 2.0  # The logit that keeps a face which was in the previous frame,
LOW_CONFIDENCE_TIMEOUT = 1.0  # for this long after it last exceeded `DETECTION_THRESHOLD`.
EXTRAPOLATION_TIMEOUT = 1.0  # How long a hidden face is expected to keep its velocity.
LOST_TRACK_TIMEOUT = 1.0  # How long a lost face is looked for at its last position in every frame.
# The appearance distance up to which a face gets a known id: anywhere in the image, plus an allowance at the
# expected position, plus another if it was there a moment ago. In doubt a face gets a new id, because a
# visitor who took the patient's would hide the patient's absence.
MAX_APPEARANCE_DISTANCE, POSITION_ALLOWANCE, RECENCY_ALLOWANCE = 0.07, 0.04, 0.8


@dataclass(eq=False)
class Track:
    """The state of one person. It uses Python numbers, which for so few values are faster than arrays."""

    track_id: int
    box: list[float]  # A rotated box.
    appearance: NDArray[np.float32]
    last_seen_time: float
    last_confident_time: float
    last_occluded_time: float = -inf  # When it was last behind another face.
    velocity: complex = 0j  # Pixels per second, as x + iy.

    def predict_box(self, time: float) -> list[float]:
        """Extrapolate the box to `time`."""
        x, y, *top = self.box
        step = self.velocity * min(time - self.last_seen_time, EXTRAPOLATION_TIMEOUT)
        return [x + step.real, y + step.imag, *top]

    def compute_match_cost(self, box: list[float], appearance: NDArray[np.float32], time: float) -> float:
        """Return how poorly a face matches this track: infinity if it cannot be the same person."""
        absence, side = time - self.last_seen_time, hypot(*box[2:])
        prediction_error = dist(box[:2], self.predict_box(time)[:2]) / side
        distance = min(prediction_error, dist(box[:2], self.box[:2]) / side)
        distance += abs(log(side / hypot(*self.box[2:])))
        proximity = max(1 - distance / (1 + 2 * min(absence, 0.5)), 0)
        appearance_distance = cv2.norm(appearance, self.appearance, cv2.NORM_L1) / appearance.size
        unexplained_absence = min(absence, time - self.last_occluded_time)
        allowance = POSITION_ALLOWANCE + RECENCY_ALLOWANCE * exp(-2 * unexplained_absence)
        if appearance_distance > MAX_APPEARANCE_DISTANCE + proximity * allowance:
            return inf
        return appearance_distance / MAX_APPEARANCE_DISTANCE + min(prediction_error, 2) + min(absence, 1)

    def add_observation(self, face: Face, appearance: NDArray[np.float32], time: float) -> None:
        """Update the state with the `face` that matched at `time`."""
        elapsed, box = max(time - self.last_seen_time, 1e-3), face.rotated_box.tolist()
        step = complex(*box[:2]) - complex(*self.box[:2])
        has_jumped = abs(step) > hypot(*self.box[2:])
        self.velocity += ((0 if has_jumped else step / elapsed) - self.velocity) * min(elapsed / 0.15, 0.7)
        self.appearance += (appearance - self.appearance) * min(elapsed, 0.3)
        self.box, self.last_seen_time = box, time
        if face.logit > DETECTION_THRESHOLD:
            self.last_confident_time = time


class Tracker:
    """Refines each known face at its expected position, and searches the whole frame at short intervals.

    Ids start at 0 with the largest face of the first frame, and are never reused. People are distinguished by
    position, motion and the coarse colours of the face: this is not face recognition.
    """

    def __init__(self, detector: FaceDetector) -> None:
        self._detector = detector
        self._tracks: list[Track] = []
        self._visible_tracks: list[Track] = []
        self._next_track_id = 0
        self._last_timestamp = -inf
        self._time = 0.0  # Advances by at most `MAX_TIME_STEP` for each frame.
        self._last_search_time = self._last_fine_search_time = -inf

    def update(self, pixels: NDArray[np.uint8], timestamp: float) -> dict[int, Face]:
        """Process the next frame.

        Args:
            pixels: RGB `[H, W, 3]`.
            timestamp: The frame's time in seconds. Frames may be skipped.

        Returns:
            The faces in the frame, by track id.
        """
        step, self._last_timestamp = timestamp - self._last_timestamp, timestamp
        step = step if 0 < step < MAX_TIME_STEP else MAX_TIME_STEP
        self._time += step
        backend = OpenCVBackend(pixels, self._detector.networks, quantized=True)
        faces = backend.extract_faces(self._search_if_due(backend, self._refine_tracks(backend), step))
        self._visible_tracks = self._assign_tracks(faces)
        faces_by_id = {track.track_id: face for track, face in zip(self._visible_tracks, faces, strict=True)}
        return dict(sorted(faces_by_id.items()))

    def _refine_tracks(self, backend: OpenCVBackend) -> NDArray[np.float32]:
        """Return the detections of the known faces that are still near their expected positions."""
        results = [NO_DETECTIONS]
        for track in self._tracks:
            is_visible = track in self._visible_tracks
            if is_visible or self._time - track.last_seen_time < LOST_TRACK_TIMEOUT:
                box = track.predict_box(self._time) if is_visible else track.box
                found = refine_boxes(backend, np.array([box], np.float32))
                is_trusted = is_visible and self._time - track.last_confident_time < LOW_CONFIDENCE_TIMEOUT
                threshold = TRACKING_THRESHOLD if is_trusted else DETECTION_THRESHOLD
                results.append(found[found[:, LOGIT] > threshold])
        return deduplicate_detections(backend, np.concatenate(results))

    def _search_if_due(
        self, backend: OpenCVBackend, tracked: NDArray[np.float32], step: float
    ) -> NDArray[np.float32]:
        """Return `tracked` with any new detections, unless the next frame, `step` later, is soon enough."""
        is_face_missing, next_time = len(tracked) < max(len(self._visible_tracks), 1), self._time + step
        if not is_face_missing and next_time - self._last_search_time < MAX_SEARCH_INTERVAL:
            return tracked
        fine_interval = MAX_FINE_SEARCH_INTERVAL if len(tracked) else MAX_SEARCH_INTERVAL
        fine = next_time - self._last_fine_search_time > fine_interval
        self._last_search_time = self._time
        self._last_fine_search_time = self._time if fine else self._last_fine_search_time
        return search_faces(backend, known=tracked, fine=fine)

    def _assign_tracks(self, faces: list[Face]) -> list[Track]:
        """Return the track of each face: greedy matching by cost, and a new track for an unmatched face."""
        time = self._time
        appearances = [_compute_appearance(face.crop) for face in faces]
        candidates = [
            (track.compute_match_cost(face.rotated_box.tolist(), appearances[index], time), index, track)
            for index, face in enumerate(faces)
            for track in self._tracks
        ]
        matches: dict[int, Track] = {}
        for cost, index, track in sorted(candidates, key=lambda candidate: candidate[0]):
            if cost < inf and index not in matches and track not in matches.values():
                matches[index] = track
        for index, face in enumerate(faces):
            if index in matches:
                matches[index].add_observation(face, appearances[index], time)
            else:
                matches[index] = Track(
                    self._next_track_id, face.rotated_box.tolist(), appearances[index], time, time
                )
                self._tracks.append(matches[index])
                self._next_track_id += 1
        visible_tracks = [matches[index] for index in range(len(faces))]
        self._mark_occluded_tracks(visible_tracks)
        self._tracks.sort(key=lambda track: -track.last_seen_time)
        del self._tracks[max(MAX_FACES, len(faces)) :]
        return visible_tracks

    def _mark_occluded_tracks(self, visible_tracks: list[Track]) -> None:
        for track in self._tracks:
            absence = self._time - max(track.last_seen_time, track.last_occluded_time)
            if absence < EXTRAPOLATION_TIMEOUT and track not in visible_tracks:
                centre = track.predict_box(self._time)[:2]
                if any(dist(centre, other.box[:2]) < 1.3 * hypot(*other.box[2:]) for other in visible_tracks):
                    track.last_occluded_time = self._time


def _compute_appearance(crop: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the face's coarse pattern of brightness and colour, normalized for exposure."""
    pattern = cv2.resize(crop[:, 24:168], (9, 12), interpolation=cv2.INTER_AREA).astype(np.float32)
    return pattern / (sum(cv2.mean(pattern)) / 3 + 8)
