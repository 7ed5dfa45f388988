"""Train the face detector or the landmark refiner."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.geometry import MIRRORED_ORDER, STRIDES
from keras_pain.faces.networks import Weights, run_detector, run_refiner, standardize_patches
from keras_pain.faces.training.losses import compute_detector_loss, compute_refiner_loss
from keras_pain.faces.training.published_weights import read_yunet_weights
from keras_pain.faces.training.scenes import SCENE_SIZE, SceneGenerator
from keras_pain.faces.training.trainable import build_trainable_model, get_plain_weights

type Samples = tuple[NDArray[np.uint8], NDArray[np.float32]]

SCENE_COUNT, DETECTOR_BATCH_SIZE, DETECTOR_STEPS = 40_000, 10, 25_000
PATCH_COUNT, REFINER_BATCH_SIZE, REFINER_STEPS = 96_000, 64, 6000
PEAK_LEARNING_RATE, WARMUP_STEPS, STEPS_PER_EPOCH = 3e-3, 200, 500
# These layers detect edges at any roll already, and would take a third of the training time.
FROZEN_LAYERS = ("detector_input", "detector_stem_pointwise", "detector_stem_depthwise")
PRIOR_LOGIT = -4.0  # Most anchors have no face.


def train_detector(examples: Path, yunet: Path) -> Weights:
    """Fine-tune the weights in `yunet`, an ONNX file, on scenes of the faces in the `examples` directory."""
    samples = _generate_samples(SceneGenerator(examples).generate_scene, SCENE_COUNT)
    published = read_yunet_weights(yunet)
    weights = {f"detector_{name}": array for name, array in published.items() if "head" not in name}
    weights["detector_input_kernel"] = 255 * published["input_kernel"]  # Its input ends at 1, not 255.
    for stride in STRIDES:
        weights[f"detector_head_{stride}_depthwise_bias"] = np.array([PRIOR_LOGIT, *[0] * 5], np.float32)
    model = build_trainable_model(run_detector, weights, samples[0][:64], FROZEN_LAYERS)
    batches = _sample_batches(samples, DETECTOR_BATCH_SIZE, _reorient_scenes)
    return _fit_model(model, compute_detector_loss, batches, DETECTOR_STEPS)


def train_refiner(examples: Path) -> Weights:
    """Train the refiner from random weights, on patches of the faces in the `examples` directory."""
    samples = _generate_samples(SceneGenerator(examples).generate_patch, PATCH_COUNT)
    model = build_trainable_model(
        lambda convolve, patches: run_refiner(convolve, standardize_patches(patches)), {}, samples[0][:256]
    )
    batches = _sample_batches(samples, REFINER_BATCH_SIZE, _mirror_patches)
    return _fit_model(model, compute_refiner_loss, batches, REFINER_STEPS)


def _fit_model(model: keras.Model, loss: Callable, batches: Iterator[Samples], steps: int) -> Weights:
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - WARMUP_STEPS, warmup_target=PEAK_LEARNING_RATE, warmup_steps=WARMUP_STEPS
    )
    model.compile(keras.optimizers.Muon(schedule, weight_decay=0.01, ns_steps=4, global_clipnorm=5.0), loss)
    model.fit(
        batches, epochs=steps // STEPS_PER_EPOCH, steps_per_epoch=STEPS_PER_EPOCH, shuffle=False, verbose=2
    )
    return get_plain_weights(model)


def _generate_samples(generate_sample: Callable[[], Samples], count: int) -> Samples:
    image, label = generate_sample()
    images, labels = np.empty((count, *image.shape), np.uint8), np.empty((count, *label.shape), np.float32)
    for index in range(count):
        images[index], labels[index] = generate_sample()
    return images, labels


def _sample_batches(
    samples: Samples, batch_size: int, augment: Callable[[Samples, int], Samples]
) -> Iterator[Samples]:
    """Yield shuffled batches without end. `augment` gets a batch and a number that counts its repetitions."""
    images, labels = samples
    rng = np.random.default_rng(0)
    batches = rng.permutation(len(images)).reshape(-1, batch_size)
    for repetition in itertools.count():
        for index in rng.permutation(len(batches)):
            yield augment((images[batches[index]], labels[batches[index]]), repetition + index)


def _reorient_scenes(samples: Samples, variant: int) -> Samples:
    """Apply one of the eight symmetries of a square."""
    scenes, boxes = samples
    x, y, top_x, top_y = np.moveaxis(boxes, -1, 0)
    if variant % 2:
        scenes, x, top_y = scenes[:, :, ::-1], SCENE_SIZE - x, -top_y
    for _ in range(variant // 2 % 4):
        scenes, x, y, top_x, top_y = np.rot90(scenes, axes=(1, 2)), y, SCENE_SIZE - x, top_y, -top_x
    return np.ascontiguousarray(scenes), np.stack([x, y, top_x, top_y], axis=-1)


def _mirror_patches(samples: Samples, variant: int) -> Samples:
    """Mirror the patches if `variant` is odd."""
    patches, labels = samples
    if variant % 2:
        landmarks = labels[:, 2:].reshape(-1, 5, 2)[:, MIRRORED_ORDER] * np.array([-1, 1], np.float32)
        return np.ascontiguousarray(patches[:, :, ::-1]), np.c_[labels[:, :2], landmarks.reshape(-1, 10)]
    return samples
