"""The face detector's networks with their trained weights, as the two functions that the search calls."""

from functools import cache
from pathlib import Path

import numpy as np
from keras import ops

from keras_pain.faces import networks
from keras_pain.faces.geometry import MIRRORED_ORDER, fit_boxes, get_side_lengths, to_image_coordinates
from keras_pain.faces.networks import Convolve, Tensor

WEIGHTS_FILE = Path(__file__).with_name("yunet.npz")
REFINER_WEIGHT = 0.5  # Of its logit, which is overconfident beside the verifier's.
# The refiner corrects only about two thirds of an error in scale. This adds the rest, which saves iterations.
SCALE_OVERRELAXATION = 0.5
# Maps the refiner's outputs for a mirrored patch to those for the patch.
_UNMIRROR = np.eye(11, dtype=np.float32)
_UNMIRROR[1:, 1:] = np.kron(np.eye(5)[MIRRORED_ORDER], np.diag([-1, 1]))


def detect(images: Tensor) -> Tensor:
    """Run the detector network on float `images` `[1, H, W, 3]`, whose sides are multiples of 32."""
    return networks.run_detector(_load_weights(), images)


def refine(patches: Tensor, boxes: Tensor) -> Tensor:
    """Return the detection `[N, DETECTION_SIZE]` in each of `boxes`, given their float `patches`."""
    patches = networks.standardize_patches(patches)
    # The mean with the mirror image's result has less jitter, and no bias to one side.
    both = networks.run_refiner(_load_weights(), ops.concatenate([patches, ops.flip(patches, 2)], axis=0))
    direct, mirrored = ops.split(both, 2, axis=0)
    outputs = (direct + ops.matmul(mirrored, _UNMIRROR)) / 2
    points = networks.decode_landmarks(outputs)
    scales = get_side_lengths(fit_boxes(points, ops), ops)[:, None, None]
    points *= 1 + ops.clip(SCALE_OVERRELAXATION * (scales - 1), -0.1, 0.1)
    landmarks = to_image_coordinates(boxes, points, ops)
    # YuNet's score is the geometric mean of its two probabilities, at the best anchor.
    probabilities = ops.sigmoid(ops.reshape(networks.run_verifier(_load_weights(), patches), (-1, 4 * 21, 2)))
    score = ops.sqrt(ops.max(probabilities[..., :1] * probabilities[..., 1:], axis=1))
    logit = REFINER_WEIGHT * outputs[:, :1] + ops.log((score + 1e-6) / (1 + 1e-6 - score))
    fitted = fit_boxes(landmarks, ops)
    movement = ops.max(ops.abs(fitted - boxes), axis=1, keepdims=True) / get_side_lengths(boxes, ops)[:, None]
    columns = [fitted, logit, outputs[:, :1], movement, ops.reshape(landmarks, (-1, 10))]
    return ops.concatenate(columns, axis=1)


@cache
def _load_weights() -> Convolve:
    """The weights are constants, so an export has no variable to lose."""
    with np.load(WEIGHTS_FILE) as weights:
        return networks.bind_weights(dict(weights))
