"""Score video with the large model, running its encoder only on keyframes.

The base network and the head run on every frame, with the embedding of the track's last keyframe. The choice
of keyframes depends only on timestamps and pixels, never on the machine's speed, so a file always gives the
same scores.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from math import exp, inf

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.face import Face
from keras_pain.inference.postprocessing import FrameDetections, FrameOutput, score_frames
from keras_pain.models.large import LargeScorer
from keras_pain.scoring.outputs import (
    COVERED_COLUMN,
    ILLEGIBLE_COLUMN,
    PAIN_COLUMN,
    TURNED_COLUMN,
    clip_action_units,
    compute_sigmoid,
)
from keras_pain.scoring.status import MAX_FACES, Status

MAX_AGE_SECONDS = 0.5
MIN_CHANGE = 0.4  # Sum of absolute differences of the features, in units of action unit intensity.
STATUS_WEIGHT = 3.0  # Of the probabilities of turned, covered and illegible.
# The pain logit is not passed through a sigmoid, so that a rise that stays below 0 counts too.
PAIN_LOGIT_WEIGHT, MAX_PAIN_LOGIT = 0.4, 5.0
# The threshold rises with the recent keyframe rate, and has doubled at this rate. Unlike a fixed budget, that
# cannot be exhausted by speech or jitter just before a wince.
DOUBLING_RATE = 3.0
RATE_WINDOW_SECONDS = 1.0


class KeyframeSelector:
    """Selects the frames of one track on which the base network's outputs have changed."""

    def __init__(self) -> None:
        self._timestamp = -inf
        self._features: NDArray[np.float32] | float = 0.0
        self._rate = 0.0

    def select_frame(self, base_outputs: NDArray[np.float32], timestamp: float) -> bool:
        """Return whether the next frame, with these outputs `[width]`, is a keyframe."""
        features = _compute_features(base_outputs)
        age = abs(timestamp - self._timestamp)
        rate = self._rate * exp(-age / RATE_WINDOW_SECONDS)
        threshold = MIN_CHANGE * (1 + (rate / DOUBLING_RATE) ** 2)
        if age < MAX_AGE_SECONDS and np.abs(features - self._features).sum() < threshold:
            return False
        self._timestamp, self._features, self._rate = timestamp, features, rate + 1 / RATE_WINDOW_SECONDS
        return True


def _compute_features(outputs: NDArray[np.float32]) -> NDArray[np.float32]:
    # A base network without the last two columns gives empty slices.
    status_logits = np.r_[outputs[[TURNED_COLUMN, COVERED_COLUMN]], outputs[ILLEGIBLE_COLUMN:]]
    pain_logit = outputs[PAIN_COLUMN : PAIN_COLUMN + 1].clip(-MAX_PAIN_LOGIT, MAX_PAIN_LOGIT)
    action_units = clip_action_units(outputs[None])[0]
    return np.r_[action_units, PAIN_LOGIT_WEIGHT * pain_logit, STATUS_WEIGHT * compute_sigmoid(status_logits)]


class KeyframeScorer:
    """Scores the frames of one video, which it must be given in order."""

    def __init__(self, scorer: LargeScorer) -> None:
        self._scorer = scorer
        # Bounded by the number of tracks that the tracker retains.
        self._get_track = lru_cache(MAX_FACES)(lambda track_id: _Track())

    def __call__(self, frames: Sequence[FrameDetections]) -> list[FrameOutput]:
        return [
            score_frames(
                partial(self._score_faces, faces, frame.time or 0.0), self._scorer.spec, [(frame, faces)]
            )[0]
            for frame, faces in frames
        ]

    def _score_faces(
        self, faces: Mapping[int, Face], timestamp: float, crops: list[NDArray[np.uint8]]
    ) -> NDArray[np.float32]:
        outputs = self._scorer.base(crops)
        # `crops` is empty if there are too many faces.
        for row, (track_id, face) in zip(outputs, faces.items(), strict=False):
            if face.status == Status.OK:  # Any other face gets no score, whatever its outputs.
                track = self._get_track(track_id)
                if track.selector.select_frame(row, timestamp):
                    track.embedding = self._scorer.encoder.embed(face.crop)
                row[:] = self._scorer.apply_head(track.embedding[None], row[None])
        return outputs


class _Track:
    embedding: NDArray[np.float32]

    def __init__(self) -> None:
        self.selector = KeyframeSelector()
