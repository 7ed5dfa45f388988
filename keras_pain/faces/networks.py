"""The face detector's three networks, as functions of their convolutions, for training and inference.

- The detector is YuNet-s (Wu et al., 2023), fine-tuned on faces at every roll. It outputs a rotated box.
- The refiner locates five landmarks in the patch that such a box covers.
- The verifier is YuNet-s with its published weights. It has seen the clutter of WIDER FACE, which the other
  two have not, so it is what rejects objects.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from keras import ops
from numpy.typing import NDArray

from keras_pain.faces.geometry import CENTRED_TEMPLATE, STRIDES

type Tensor = Any  # A tensor of the active Keras backend.
type Weights = dict[str, NDArray[np.float32]]

# The output channels of each depthwise-separable unit of YuNet-s. A max-pool precedes every stage.
BACKBONE_CHANNELS = ((16, 32, 32, 64), (64, 64), (64, 64), (64, 64))
# The channels of each stage of the refiner, and its count of residual units.
REFINER_STAGES = ((16, 0), (32, 1), (64, 2), (96, 1))


class Convolve(Protocol):
    """Applies the convolution called `name`. It is depthwise if `name` ends in `depthwise`."""

    def __call__(
        self, name: str, features: Tensor, channels: int, size: int, *, stride: int = 1, relu: bool = True
    ) -> Tensor: ...


def run_detector(convolve: Convolve, images: Tensor) -> Tensor:
    """Map RGB `images` `[N, H, W, 3]`, from 0 to 255, to the outputs of `geometry.decode_boxes`."""
    # The curve keeps contrast in a dark face within a bright image. In int8, a square root would be slow.
    return _run_yunet(convolve, "detector", ops.tanh(images * (1 / 150)), 6)


def run_refiner(convolve: Convolve, patches: Tensor) -> Tensor:
    """Map standardized `patches` `[N, 64, 64, 3]` to a face logit and 5 landmark offsets: `[N, 11]`."""
    features = patches
    for stage, (channels, unit_count) in enumerate(REFINER_STAGES):
        features = convolve(f"refiner_{stage}", features, channels, 3, stride=2)
        for unit in range(unit_count):
            features = features + _run_unit(convolve, f"refiner_{stage}_{unit}", features, channels)
    features = convolve("refiner_reduce", features, 48, 1)  # [N, 4, 4, 48]
    features = convolve("refiner_hidden", ops.reshape(features, (-1, 1, 1, 4 * 4 * 48)), 128, 1)
    return convolve("refiner_output", features, 11, 1, relu=False)[:, 0, 0]


def decode_landmarks(outputs: Tensor) -> Tensor:
    """Convert the refiner's `outputs` to landmarks `[N, 5, 2]`, in sides of the box from its centre."""
    return ops.reshape(outputs[:, 1:], (-1, 5, 2)) * 0.05 + CENTRED_TEMPLATE


def run_verifier(convolve: Convolve, patches: Tensor) -> Tensor:
    """Map standardized `patches` to YuNet's class and objectness logits: `[N, 2, 2, 21 * 2]`."""
    return _run_yunet(convolve, "verifier", patches * 55 + 120, 2)


def standardize_patches(patches: Tensor) -> Tensor:
    """Shift and scale each of `patches` `[N, 64, 64, 3]` so that its centre has mean 0 and variance 1."""
    centre = patches[:, 12:52:2, 12:52:2]
    mean = ops.mean(centre, (1, 2, 3), keepdims=True)
    variance = ops.mean(ops.square(centre - mean), (1, 2, 3), keepdims=True)
    return ops.clip((patches - mean) * ops.rsqrt(variance + 4), -4, 4)


def _apply_convolution(name: str, features: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """Convolve `features` with `kernel`, zero-padded as in PyTorch, where YuNet was trained."""
    if name.endswith("depthwise"):
        return ops.depthwise_conv(features, kernel, padding="same")
    if stride > 1:
        features = ops.pad(features, ((0, 0), (1, 0), (1, 0), (0, 0)))
    return ops.conv(features, kernel, stride, "valid")


def bind_weights(weights: Mapping[str, Tensor]) -> Convolve:
    """Create the `Convolve` that uses `weights`: `NAME_kernel` and `NAME_bias`."""

    def convolve(
        name: str, features: Tensor, channels: int, size: int, *, stride: int = 1, relu: bool = True
    ) -> Tensor:
        features = _apply_convolution(name, features, weights[f"{name}_kernel"], stride)
        features = features + weights[f"{name}_bias"]
        return ops.relu(features) if relu else features

    return convolve


def _run_yunet(convolve: Convolve, name: str, images: Tensor, output_channels: int) -> Tensor:
    """Returns `[N, H / 32, W / 32, 21 * output_channels]`: the anchors of each cell, finest first."""
    features = _run_unit(convolve, f"{name}_stem", convolve(f"{name}_input", images, 16, 3, stride=2), 16)
    stages = []
    for stage, unit_channels in enumerate(BACKBONE_CHANNELS):
        features = ops.max_pool(features, 2, strides=2)
        for unit, channels in enumerate(unit_channels):
            features = _run_unit(convolve, f"{name}_{stage}_{unit}", features, channels)
        stages.append(features)
    outputs: list[Tensor] = []
    for stride in reversed(STRIDES):
        lateral = stages.pop()
        if outputs:
            lateral = lateral + ops.depth_to_space(ops.concatenate([features] * 4, axis=-1), 2)
        features = _run_unit(convolve, f"{name}_neck_{stride}", lateral, 64)
        head = _run_unit(convolve, f"{name}_head_{stride}", features, output_channels, relu=False)
        outputs.insert(0, ops.space_to_depth(head, STRIDES[-1] // stride) if outputs else head)
    return ops.concatenate(outputs, axis=-1)


def _run_unit(convolve: Convolve, name: str, features: Tensor, channels: int, *, relu: bool = True) -> Tensor:
    features = convolve(f"{name}_pointwise", features, channels, 1, relu=False)
    return convolve(f"{name}_depthwise", features, channels, 3, relu=relu)
