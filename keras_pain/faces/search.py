"""The face search, written once for `opencv_backend.py` and `tensorflow_backend.py`.

The detector network proposes rotated boxes in a reduced copy of the image. Each box is then sampled from the
image itself and refined until its landmarks settle, and is kept if the result is a face.

Each network evicts the interpreter's code from the CPU cache, so an array operation here costs several times
what it does in a loop. That is why steps that would change nothing are skipped with `run_if`.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from keras_pain.faces.detections import BOX, DETECTION_SIZE, LOGIT, MOVEMENT, REFINER_LOGIT
from keras_pain.faces.geometry import Array, compute_distances, decode_boxes, get_anchors, get_side_lengths
from keras_pain.faces.quality import EYE_DISTANCE
from keras_pain.faces.search_plan import SearchPlan
from keras_pain.scoring.status import MIN_EYE_DISTANCE

# The logits that the detector network, the refiner, and the refiner with the verifier must exceed.
PROPOSAL_THRESHOLD, REFINER_THRESHOLD, DETECTION_THRESHOLD = -0.5, -2.0, 4.0
HIGH_CONFIDENCE_THRESHOLD = 5.0  # A detection above this needs no second attempt.
RETRY_THRESHOLD = 1.0  # A proposal above this is tried at every roll.
CLOSE_UP_THRESHOLD = 2.0  # Few boxes are close-ups, so a lower threshold admits little clutter.
CANDIDATE_THRESHOLD = 1.0  # A false candidate costs only time.
# A smaller face gets no score, and texture can resemble one, so it needs high confidence.
MIN_SCORABLE_SIDE = MIN_EYE_DISTANCE / EYE_DISTANCE
MAX_ANCHORS, MAX_PROPOSALS = 1500, 200
SAME_FACE_DISTANCE = 0.38  # Between the centres of two boxes on one face, in box sides.
ADJACENT_DISTANCE = 0.65
CONVERGENCE_TOLERANCE, MAX_REFINEMENTS = 0.04, 6  # The tolerance is of `MOVEMENT`.
CROWD_SIZE = 5  # An image with this many faces probably has smaller ones too.

# Maps a box to the same square rotated by one, two and three quarter turns: `[4, 12]`.
OTHER_ROLLS = np.hstack(
    [[(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, x, y), (0, 0, -y, x)] for x, y in ((0, 1), (-1, 0), (0, -1))],
    dtype=np.float32,
)
NO_DETECTIONS = np.zeros((0, DETECTION_SIZE), np.float32)


class DetectorBackend(Protocol):
    """One image, and the operations that the search needs from the library that holds it."""

    xp: Any  # numpy or keras.ops

    def plan_search(self, fine: bool | None) -> SearchPlan:
        """Return the result of `search_plan.plan_search` for this image."""

    def run_detector(self, level: Array, size: Array) -> Array:
        """Run `signatures.detect` on pyramid `level`, resized to `size` (width, height) and zero-padded."""

    def run_refiner(self, boxes: Array) -> Array:
        """Run `signatures.refine` on the patch of each of `boxes`, repeating the image's edge outwards."""

    def count_rows(self, rows: Array) -> Any:
        """Return the length of the first axis."""

    def get_indices(self, mask: Array) -> Array:
        """Return the indices at which the one-dimensional `mask` is true."""

    def take_rows(self, rows: Array, indices: Array) -> Array:
        """Return the `rows` at `indices`."""

    def run_if(self, condition: Any, function: Callable[[], Array], default: Array) -> Array:
        """Return `function()` if `condition` holds; otherwise `default`."""

    def iterate(
        self, step: Callable[[Any, Array], tuple[Array, Any]], detections: Array, limit: Any
    ) -> Array:
        """Apply `step(iteration, detections) -> (detections, is_done)`, at most `limit` times."""


def search_faces(
    backend: DetectorBackend, *, known: Array = NO_DETECTIONS, fine: bool | None = None
) -> Array:
    """Detect the faces of every size and roll in an image.

    Args:
        known: Detections from tracking. They are returned too, unless the search finds better ones.
        fine: See `search_plan.plan_search`.

    Returns:
        Detections `[N, DETECTION_SIZE]`.
    """
    xp, plan = backend.xp, backend.plan_search(fine)

    def run_pass(index: Any, known: Array) -> tuple[Array, Any]:
        proposals = _remove_detected(backend, _propose_boxes(backend, plan, index), known)
        detections = _add_detections(backend, plan, known, proposals[:, BOX])

        # The detector network can mistake the roll of a small face, so the other three are tried.
        confident = _filter_rows(backend, proposals, proposals[:, LOGIT] > RETRY_THRESHOLD)
        boxes = _remove_detected(backend, confident, detections)[:, BOX]
        detections = _add_detections(backend, plan, detections, xp.reshape(boxes @ OTHER_ROLLS, (-1, 4)))
        count = backend.count_rows(detections)
        are_large = xp.all(get_side_lengths(detections, xp) > plan.small_side)
        return detections, are_large & (count > 0) & (count < CROWD_SIZE) & (index + 1 >= plan.required_count)

    return deduplicate_detections(backend, backend.iterate(run_pass, known, plan.pass_count))


def refine_boxes(backend: DetectorBackend, boxes: Array) -> Array:
    """Return the detection in or near each of `boxes` `[N, 4]` that may hold a face.

    Landmarks are most precise in a box that fits, so the refiner is repeated on each box that still moves.
    """
    xp = backend.xp

    def refine_once(boxes: Array) -> Array:
        detections = backend.run_refiner(boxes)
        return _filter_rows(backend, detections, detections[:, REFINER_LOGIT] > REFINER_THRESHOLD)

    def refine_moving(_: Any, detections: Array) -> tuple[Array, Any]:
        is_moving = detections[:, MOVEMENT] > CONVERGENCE_TOLERANCE
        moving = _filter_rows(backend, detections, is_moving)

        def replace_moving() -> Array:
            return xp.concatenate(
                [_filter_rows(backend, detections, ~is_moving), refine_once(moving[:, BOX])]
            )

        count = backend.count_rows(moving)
        return backend.run_if(count > 0, replace_moving, detections), count < 1

    return backend.iterate(refine_moving, refine_once(boxes), MAX_REFINEMENTS - 1)


def deduplicate_detections(backend: DetectorBackend, detections: Array) -> Array:
    """Keep the detection with the highest logit on each face, largest first."""
    xp = backend.xp

    def deduplicate() -> Array:
        rows = _non_max_suppression(backend, detections, xp.maximum)
        # A neck or an ear can be a doubtful face of its own.
        is_confident = rows[:, LOGIT] > HIGH_CONFIDENCE_THRESHOLD
        rows = _filter_rows(backend, rows, is_confident | ~_is_detected(rows, rows, xp, ADJACENT_DISTANCE))
        return backend.take_rows(rows, xp.argsort(-get_side_lengths(rows, xp)))

    return backend.run_if(backend.count_rows(detections) > 1, deduplicate, detections)


def _propose_boxes(backend: DetectorBackend, plan: SearchPlan, index: Any) -> Array:
    """Return the box and logit `[N, 5]` of each possible face in pass `index`."""
    xp = backend.xp
    grid = backend.run_detector(plan.levels[index], plan.input_sizes[index])  # [rows, columns, anchors * 6]
    all_outputs = xp.reshape(grid, (-1, 6))
    indices = backend.get_indices(all_outputs[:, 0] > PROPOSAL_THRESHOLD)
    outputs = backend.take_rows(all_outputs, indices)

    def decode_outputs() -> Array:
        boxes = decode_boxes(outputs, get_anchors(indices, xp.shape(grid)[1], xp), xp)
        proposals = xp.concatenate([boxes * plan.scales[index], outputs[:, :1]], axis=1)
        return _non_max_suppression(backend, proposals, xp.minimum)[:MAX_PROPOSALS]

    return backend.run_if(backend.count_rows(outputs) > 0, decode_outputs, outputs[:, : LOGIT + 1])


def _add_detections(backend: DetectorBackend, plan: SearchPlan, detections: Array, boxes: Array) -> Array:
    """Return `detections` followed by the faces in `boxes`."""
    xp = backend.xp

    def append_faces() -> Array:
        found = refine_boxes(backend, boxes)
        logits, sides = found[:, LOGIT], get_side_lengths(found, xp)
        thresholds = xp.where(sides > plan.close_up_side, CLOSE_UP_THRESHOLD, DETECTION_THRESHOLD)
        thresholds = xp.where(sides < MIN_SCORABLE_SIDE, HIGH_CONFIDENCE_THRESHOLD, thresholds)
        is_face = logits > xp.where(sides < plan.candidate_side, CANDIDATE_THRESHOLD, thresholds)
        return xp.concatenate([detections, _filter_rows(backend, found, is_face)])

    return backend.run_if(backend.count_rows(boxes) > 0, append_faces, detections)


def _remove_detected(backend: DetectorBackend, rows: Array, detections: Array) -> Array:
    """Return the `rows` whose box is not on a confident one of `detections`."""
    return backend.run_if(
        backend.count_rows(rows) * backend.count_rows(detections) > 0,
        lambda: _filter_rows(backend, rows, ~_is_detected(rows, detections, backend.xp)),
        rows,
    )


def _is_detected(boxes: Array, detections: Array, xp: Any, distance: float = SAME_FACE_DISTANCE) -> Array:
    """Return whether each of `boxes` is within `distance` box sides of a confident detection."""
    is_near = _compute_relative_distances(boxes, detections, xp.maximum, xp) < distance
    is_confident = detections[None, :, LOGIT] > HIGH_CONFIDENCE_THRESHOLD
    return xp.any(is_near & is_confident, axis=1)


def _non_max_suppression(backend: DetectorBackend, rows: Array, select_side: Callable[..., Array]) -> Array:
    """Sort `rows` by logit, and remove each that is on the same face as an earlier one (Fast NMS)."""
    xp = backend.xp
    rows = backend.take_rows(rows, xp.argsort(-rows[:, LOGIT])[:MAX_ANCHORS])
    is_same_face = _compute_relative_distances(rows, rows, select_side, xp) < SAME_FACE_DISTANCE
    ranks = xp.arange(backend.count_rows(rows))
    is_suppressed = xp.any(is_same_face & (ranks[:, None] < ranks[None]), axis=0)
    return _filter_rows(backend, rows, ~is_suppressed)


def _compute_relative_distances(
    boxes: Array, others: Array, select_side: Callable[..., Array], xp: Any
) -> Array:
    """Return centre distances `[N, M]`, divided by the `xp.minimum` or `xp.maximum` of the two sides."""
    sides = select_side(get_side_lengths(boxes, xp)[:, None], get_side_lengths(others, xp)[None])
    return compute_distances(boxes, others, xp) / sides


def _filter_rows(backend: DetectorBackend, rows: Array, mask: Array) -> Array:
    return backend.take_rows(rows, backend.get_indices(mask))
