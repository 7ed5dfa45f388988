import numpy as np
import pandas as pd
import pytest

from keras_pain.datasets.splits import Split
from keras_pain.inference.rated_clips import predict_ratings
from keras_pain.inference.rating import ClipFeatures, load_rating_model
from keras_pain.metrics.rating import compute_rating_metrics
from keras_pain.training.rating import fit_rating_model, select_method
from keras_pain.utils.errors import ModelError


def make_frames(strength, seconds, *, fps=10, onset=1.0):
    times = np.arange(6 * fps) / fps
    return pd.DataFrame(
        {"time": times, "pain_score": strength * ((times >= onset) & (times < onset + seconds))}
    )


def make_clips(subject_count, compute_rating, seed):
    rng, rows = np.random.default_rng(seed), []
    for index in range(5 * subject_count):
        strength, seconds = rng.uniform(0, 10), rng.uniform(0.4, 4)
        frames = make_frames(strength, seconds, onset=rng.uniform(0, 2))
        frames["pain_score"] += np.abs(rng.normal(0, 0.3, len(frames)))
        rating = compute_rating(strength, seconds, rng)
        rows.append((f"{index}.mp4", f"s{index // 5}", rating, frames, ClipFeatures.from_frames(frames)))
    return pd.DataFrame(rows, columns=["path", "subject", "rating", "frames", "features"])


def fit_and_evaluate(subject_count, compute_rating):
    clips = make_clips(subject_count, compute_rating, seed=0)
    model = fit_rating_model(clips, Split(tuple(clips["subject"].unique()), (), ()), target="vas")
    return model, compute_rating_metrics(predict_ratings(model, make_clips(10, compute_rating, seed=1)).clips)


@pytest.fixture(scope="module")
def fitted():
    return fit_and_evaluate(
        12, lambda strength, seconds, rng: strength * seconds**0.5 / 2 + rng.normal(0, 0.3)
    )


def test_model_beats_both_baselines_when_duration_matters(fitted):
    model, metrics = fitted
    assert model.method == "temporal"
    assert all(block["intervals"]["mae"][1] < 0 for block in metrics["minus_baselines"].values())
    assert model.estimate_rating(make_frames(7.0, 3.5)) > model.estimate_rating(make_frames(7.0, 0.8)) + 1.5


def test_frame_weights_concentrate_on_the_grimace(fitted):
    frames = make_frames(7.0, 1.0)
    weights = fitted[0].compute_frame_weights(frames)
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    assert weights[frames["pain_score"] > 0].sum() > 0.6


def test_rating_does_not_depend_on_the_frame_rate(fitted):
    ratings = [fitted[0].estimate_rating(make_frames(6.0, 2.0, fps=fps)) for fps in (2, 10, 25, 60)]
    assert np.ptp(ratings) < 0.3


def test_unscored_frames_never_count_as_no_pain(fitted):
    model, frames = fitted[0], make_frames(6.0, 6.0, onset=0)
    half_scored, barely_scored = (
        frames.assign(pain_score=frames["pain_score"][:count]) for count in (30, 10)
    )
    assert model.estimate_rating(half_scored) == pytest.approx(model.estimate_rating(frames), abs=0.2)
    assert not model.compute_frame_weights(half_scored)[30:].any()
    assert model.estimate_rating(barely_scored) is None


def test_long_clip_has_a_bounded_step_count_and_keeps_its_peak():
    frames = pd.DataFrame({"time": np.arange(90_000) / 25, "pain_score": 0.0})
    frames.loc[50_000, "pain_score"] = 9.0
    clip = ClipFeatures.from_frames(frames)
    assert len(clip.durations) <= 257
    assert (clip.peak_score, clip.durations.sum()) == (9.0, pytest.approx(3600))


def test_model_round_trips_and_a_corrupt_file_is_rejected(fitted, tmp_path):
    assert load_rating_model(tmp_path) is None
    fitted[0].save(tmp_path)
    frames = make_frames(5.0, 2.0)
    assert load_rating_model(tmp_path).estimate_rating(frames) == fitted[0].estimate_rating(frames)
    (tmp_path / "rating_model.json").write_text('{"weights": {}}')
    with pytest.raises(ModelError, match="corrupt"):
        load_rating_model(tmp_path)


@pytest.mark.parametrize(
    ("compute_rating", "expected"),
    [
        (lambda strength, seconds, rng: rng.uniform(0, 10), "training_mean"),
        (lambda strength, seconds, rng: strength + rng.normal(0, 0.5), "peak_line"),
    ],
)
def test_small_study_falls_back_to_the_better_baseline(compute_rating, expected):
    model, metrics = fit_and_evaluate(2, compute_rating)
    assert (model.method, metrics["mae"]) == (expected, metrics["baselines"][expected]["mae"])


@pytest.mark.parametrize(
    ("subject_count", "slope", "expected"),
    [(4, 0.4, "peak_line"), (4, -0.4, "training_mean"), (4, -3, "peak_line"), (8, 0.4, "temporal")],
)
def test_selection_favours_a_rising_line_and_needs_subjects_for_the_network(subject_count, slope, expected):
    peaks, noise = np.tile([-1.0, -1, 1, 1], 4), np.tile([-1.0, 1], 8)  # At slope 0.4, p is 0.08.
    errors = {"temporal": np.linspace(0.1, 0.2, 16), "peak_line": np.ones(16), "training_mean": np.ones(16)}
    assert select_method(errors, np.arange(16) % subject_count, peaks, slope * peaks + noise) == expected


def test_class_names_are_ordered_by_pain_and_scored_by_accuracy():
    model, metrics = fit_and_evaluate(
        6, lambda strength, *_: ["mild", "high", "worst"][int(strength / 10 * 3)]
    )
    assert model.class_names == ["mild", "high", "worst"]
    assert metrics["accuracy"] > 0.8 > metrics["baselines"]["training_mean"]["accuracy"]
    assert "mae" not in metrics
