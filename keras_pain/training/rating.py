"""Fit a `RatingModel`: the temporal network, its two baselines, and the selection among them."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray
from scipy import stats

from keras_pain.datasets.splits import Split
from keras_pain.inference.rating import METHODS, ClipFeatures, Method, RatingModel
from keras_pain.models.rating import RatingNetwork
from keras_pain.utils.text import format_count

MAX_MEMBER_COUNT = 5
STEP_COUNT = 400
BATCH_SIZE = 32
LEARNING_RATE = 0.03
PRIOR_STRENGTH = 0.5  # Divided by the number of clips, as a Gaussian prior is.
SIGNIFICANCE_LEVEL = 0.05
# Most ratings rise with the peak score, so weak evidence selects the line. One that falls, such as a rating
# of comfort, is rare and needs strong evidence.
RISING_LINE_LEVEL, FALLING_LINE_LEVEL = 0.2, 0.005
MIN_NETWORK_SUBJECTS = 6  # A t-test over fewer subjects is too fragile to select the network.


def fit_rating_model(
    clips: pd.DataFrame,
    split: Split,
    *,
    target: str,
    seed: int = 0,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> RatingModel:
    """Fit the three estimators, and select one by cross-validation within the subjects that are not tested.

    Each member of the network's ensemble holds out one group of subjects, so a single training gives both
    the out-of-fold errors and the final model.

    Args:
        clips: From `score_rated_clips`: `subject`, `rating` (numbers or class names) and `features`.
        split: Its training and validation subjects are pooled.
        target: The name of the rated column.
        seed: Seeds the subject groups, the initialization and the batches.
        callbacks: Passed to the network's `fit`.
    """
    clips = clips[clips["subject"].isin(split.train + split.validation)].dropna(subset="features")
    peaks = np.array([clip.peak_score for clip in clips["features"]])
    ratings, class_names = _encode_ratings(clips["rating"], peaks)
    subject_codes, subjects = pd.factorize(clips["subject"], sort=True)
    member_count = min(MAX_MEMBER_COUNT, len(subjects))
    groups = np.random.default_rng(seed).permutation(len(subjects))[subject_codes] % member_count
    is_training = groups[:, None] != np.arange(member_count)  # [clips, members]

    model = _fit_baselines(target, peaks, ratings)
    standardized = (ratings - model.mean) / model.scale
    weights = _train_network(clips["features"].tolist(), standardized, is_training, seed, callbacks)

    errors = {method: np.empty(len(clips)) for method in METHODS}
    for member, rows in enumerate(is_training.T):
        baselines = _fit_baselines(target, peaks[rows], ratings[rows])
        network = replace(model, weights={name: value[[member]] for name, value in weights.items()})
        for method, values in errors.items():
            estimator = network if method == "temporal" else baselines
            estimates = [estimator.estimate_from_features(clip, method) for clip in clips["features"][~rows]]
            values[~rows] = np.abs(np.array(estimates) - ratings[~rows])
    method = select_method(errors, subject_codes, peaks, ratings)
    return replace(model, method=method, class_names=class_names, weights=weights)


def select_method(
    errors: dict[Method, NDArray[np.float64]],
    subject_codes: NDArray[np.intp],
    peaks: NDArray[np.float64],
    ratings: NDArray[np.float64],
) -> Method:
    """Select the simplest estimator that the data gives no significant reason to replace.

    The lowest out-of-fold error alone would often select a more flexible estimator that was lucky.

    Args:
        errors: Each estimator's absolute out-of-fold error on each clip.
        subject_codes, peaks, ratings: Of each clip.
    """
    baseline: Method = "training_mean"
    if len(peaks) > 2 and min(np.ptp(peaks), np.ptp(ratings)) > 0:
        p_value = stats.pearsonr(peaks, ratings, alternative="greater").pvalue
        if p_value < RISING_LINE_LEVEL or 1 - p_value < FALLING_LINE_LEVEL:
            baseline = "peak_line"
    if len(np.unique(subject_codes)) < MIN_NETWORK_SUBJECTS:
        return baseline
    for other in ("peak_line", "training_mean"):
        gains = pd.Series(errors[other] - errors["temporal"]).groupby(subject_codes).mean()
        if not gains.mean() > stats.t.isf(SIGNIFICANCE_LEVEL, len(gains) - 1) * gains.sem():
            return baseline
    return "temporal"


def describe_rating_training(model_name: str, split: Split, seed: int) -> str:
    """Return sentences on how a rating model was trained, for a methods paragraph."""
    subject_count = len(split.train + split.validation)
    return (
        f"The {model_name} model scored every frame. An ensemble of temporal convolutional networks with "
        f"attention pooling learned the ratings from those scores, on {subject_count} subjects "
        f"(seed {seed}), and was tested on {format_count(len(split.test), 'other subject')}. "
        "It was used only if, in cross-validation within "
        f"{MIN_NETWORK_SUBJECTS} or more training subjects, its absolute error was below both baselines' "
        f"(one-sided paired t-test over subjects, p < {SIGNIFICANCE_LEVEL}); otherwise a baseline was."
    )


def _encode_ratings(ratings: pd.Series, peaks: NDArray[np.float64]) -> tuple[NDArray[np.float64], list[str]]:
    """Return numeric ratings. Class names are numbered in the order of their clips' mean peak score."""
    if pd.api.types.is_numeric_dtype(ratings):
        return ratings.to_numpy(float), []
    class_names = pd.Series(peaks).groupby(ratings.to_numpy()).mean().sort_values(kind="stable").index
    return class_names.get_indexer(ratings).astype(float), class_names.tolist()


def _fit_baselines(target: str, peaks: NDArray[np.float64], ratings: NDArray[np.float64]) -> RatingModel:
    slope = float(stats.linregress(peaks, ratings).slope) if np.ptp(peaks) > 0 else 0.0
    return RatingModel(
        target=target,
        method="training_mean",
        mean=float(ratings.mean()),
        scale=float(ratings.std()) or 1.0,
        minimum=float(ratings.min()),
        maximum=float(ratings.max()),
        slope=slope,
        intercept=float(ratings.mean() - slope * peaks.mean()),
    )


def _train_network(
    clips: Sequence[ClipFeatures],
    ratings: NDArray[np.float64],
    is_training: NDArray[np.bool_],
    seed: int,
    callbacks: Sequence[keras.callbacks.Callback],
) -> dict[str, NDArray[np.float32]]:
    inputs = tuple(
        keras.utils.pad_sequences([getattr(clip, name) for clip in clips], dtype="float32", padding="post")
        for name in ("features", "durations")
    )
    targets = np.broadcast_to(ratings[:, None, None], (*is_training.shape, 1)).astype(np.float32)
    tensors = tf.nest.map_structure(tf.constant, (inputs, targets, is_training.astype(np.float32)))
    rng = np.random.default_rng(seed)
    batches = tf.data.Dataset.from_tensor_slices(rng.integers(len(clips), size=(STEP_COUNT, BATCH_SIZE))).map(
        lambda rows: tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), tensors)
    )
    network = RatingNetwork(is_training.shape[1], prior_strength=PRIOR_STRENGTH / len(clips), seed=seed)
    network.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(LEARNING_RATE, STEP_COUNT)),
        keras.losses.Huber(delta=0.5),
        steps_per_execution=STEP_COUNT,
        jit_compile=False,
    )
    network.fit(batches, callbacks=list(callbacks), shuffle=False, verbose=0)
    return {name: weight.numpy() for name, weight in network.named_weights.items()}
