import subprocess
import sys

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_pain
from keras_pain import PainError
from keras_pain.inference.prediction import COLUMNS, Predictions, get_score_fields
from keras_pain.media.video import read_video
from keras_pain.models.conversion import convert_network
from keras_pain.scoring.outputs import Scores
from keras_pain.scoring.pspi import compute_level
from keras_pain.scoring.status import MAX_FACES, Status


@pytest.fixture(scope="module")
def predictor():
    return keras_pain.load()


@pytest.fixture(scope="module")
def episode(sample_study):
    """The frames of the sequence with the most pain among those without glasses or a beard."""
    labels = pd.read_csv(sample_study / "labels.csv").query("glasses == 'no' and beard == 'no'")
    sequence = labels[labels.sequence == labels.loc[labels.pspi.idxmax()].sequence]
    return sequence.assign(path=[sample_study / path for path in sequence.path])


@pytest.fixture(scope="module")
def rest(episode):
    return episode.path[episode.pspi.idxmin()]


@pytest.fixture(scope="module")
def peak(episode):
    return episode.path[episode.pspi.idxmax()]


@pytest.fixture(scope="module")
def clip(tmp_path_factory, rest, peak):
    """At 10 frames a second: a second of pain, 0.3 s of an empty room, a second of rest."""
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    images = [Image.open(peak)] * 10 + [Image.new("RGB", (320, 240))] * 3 + [Image.open(rest)] * 10
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "10"}, width=320, height=240)
        for picture in images:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path


def test_grimace_scores_above_rest(predictor, rest, peak):
    rest_row, pain_row = predictor.predict([rest, peak])
    assert (rest_row.status, rest_row.face, rest_row.frame, rest_row.time, rest_row.model) == (
        "ok",
        0,
        None,
        None,
        predictor.name,
    )
    assert pain_row.pspi > rest_row.pspi + 4
    assert pain_row.level == compute_level(pain_row.pain_score)
    assert pain_row.p0 + pain_row.p1 + pain_row.p2 + pain_row.p3 == pytest.approx(1, abs=1e-3)


def test_score_is_independent_of_batch(predictor, episode):
    paths = list(episode.path) * 3
    assert predictor.predict(paths) == [predictor.predict(path)[0] for path in episode.path] * 3


def test_files_arrays_and_images_give_equal_scores(predictor, peak, tmp_path):
    image = Image.open(peak)
    pixels = np.asarray(image)
    image.convert("CMYK").save(tmp_path / "print.tif")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.png", exif=exif)
    inputs = [str(peak), image, pixels, pixels / 255, np.stack([pixels] * 2), tmp_path, np.array([str(peak)])]
    rows = [row for one in inputs for row in predictor.predict(one)]
    assert len(rows) == 9
    assert len({(row.x, row.y, row.width, row.height, row.pspi) for row in rows}) == 1


def test_downscaled_jpeg_scores_like_full_size(predictor, peak, tmp_path):
    Image.open(peak).resize((4000, 3000)).save(tmp_path / "big.jpg")
    reduced, full = predictor.predict([tmp_path / "big.jpg", np.asarray(Image.open(tmp_path / "big.jpg"))])
    assert reduced.pspi == pytest.approx(full.pspi, rel=0.03)
    assert (reduced.x, reduced.width) == pytest.approx((full.x, full.width), abs=15)


def test_no_face_and_corrupt_file_have_rows_without_scores(predictor, rest, tmp_path):
    (tmp_path / "broken.jpg").write_text("junk")
    rows = predictor.predict([tmp_path / "broken.jpg", np.zeros((99, 99, 3), np.uint8), rest])
    assert [row.status for row in rows] == ["unreadable", "no_face", "ok"]
    assert {(row.level, row.pspi, row.p0, row.face) for row in rows[:2]} == {(None,) * 4}


def test_too_many_faces_returns_no_scores(predictor, rest):
    tile = np.asarray(
        Image.fromarray(predictor.detector.detect_faces_in_file(rest)[1][0].crop).resize((60, 60))
    )
    assert len(predictor.predict(np.tile(tile, (8, 8, 1)))) == MAX_FACES
    assert [row.status for row in predictor.predict(np.tile(tile, (8, 9, 1)))] == [Status.TOO_MANY_FACES]


def test_every_video_frame_has_row(predictor, clip):
    rows = predictor.predict(clip)
    assert [(row.frame, row.time) for row in rows] == [(index, index / 10) for index in range(23)]
    assert [row.status for row in rows] == ["ok"] * 10 + ["no_face"] * 3 + ["ok"] * 10
    assert {row.face for row in rows} == {0, None}
    assert rows[0].pspi > rows[-1].pspi + 4


def test_stream_frames_equals_predict_without_prefetch(predictor, clip):
    read = []
    frames = (read.append(frame) or frame for frame in read_video(clip))
    for (frame, (row,)), expected in zip(
        predictor.stream_frames(frames), predictor.predict(clip), strict=True
    ):
        assert (frame, row) == (read[-1], expected)


def test_stream_frames_gives_the_same_rows_when_reading_ahead(predictor, clip):
    results = list(predictor.stream_frames(read_video(clip), read_ahead=True))
    assert [row for _, (row,) in results] == predictor.predict(clip)
    assert all(frame.pixels is None for frame, _ in results)


def test_images_are_smoothed_only_as_sequence(predictor, episode):
    uncorrected = [row.pspi for row in predictor.predict(episode.path)]
    tracked, smoothed = (predictor.predict(episode.path, sequence_fps=60, smooth=s) for s in (False, True))
    assert [(row.frame, row.time) for row in smoothed[:3]] == [(0, 0), (1, 0.016667), (2, 0.033333)]
    assert np.abs(np.subtract(uncorrected, [row.pspi for row in tracked])).mean() < 0.3
    total_variation = [np.abs(np.diff([row.pspi for row in rows])).sum() for rows in (smoothed, tracked)]
    assert total_variation[0] < total_variation[1]


def test_reference_span_corrects_earlier_frames(predictor, clip):
    uncorrected, corrected = predictor.predict(clip), predictor.predict(clip, reference_span=(1.5, 2.5))
    assert [row.pspi_uncorrected for row in corrected] == [row.pspi for row in uncorrected]
    assert corrected == predictor.predict(clip, reference=clip, reference_span=(1.5, 2.5))


def test_reference_corrects_only_single_face(predictor, rest, peak):
    pair = np.hstack([Image.open(peak), Image.open(rest)])
    rows = predictor.predict([rest, pair], reference=rest)
    assert [row.pspi_uncorrected is not None for row in rows] == [True, False, False]
    assert rows[0].level == 0


def test_invalid_reference_or_span_raises(predictor, clip, rest, peak):
    for inputs, options, cause in [
        (rest, {"reference": peak}, "grimaces"),
        (rest, {"reference": "absent.jpg"}, "absent.jpg: cannot be a reference: No such file"),
        (rest, {"reference": rest.parent}, "one image or clip"),
        (rest, {"reference_span": (0, 1)}, "no time span"),
        (clip, {"reference_span": (0, 0.5)}, "0 to 0.5 s: .* grimaces"),
        (clip, {"reference_span": (1, 1.25)}, "no face"),
        (clip, {"reference_span": (50, 60)}, "ends before"),
        (clip, {"reference_span": (2, 1)}, "must start"),
    ]:
        with pytest.raises(PainError, match=cause):
            predictor.predict(inputs, **options)


def test_litert_outputs_equal_keras_outputs(predictor):
    from ai_edge_litert.interpreter import Interpreter

    network = predictor.model.load_network()
    crops = np.random.default_rng(0).integers(0, 256, (3, 192, 192, 3)).astype(np.float32)
    np.testing.assert_allclose(predictor.score_crops(crops), network(crops), atol=2e-3)
    fresh = Interpreter(model_content=convert_network(network)).get_signature_runner("score")
    np.testing.assert_allclose(fresh(crops=crops[:1])["heads"], network(crops[:1]), atol=2e-3)
    assert predictor.score_crops(crops[:0]).shape == (0, predictor.spec.width)


def test_corrupt_model_error_names_file(predictor, tmp_path):
    (tmp_path / "run.json").write_bytes((predictor.model.directory / "run.json").read_bytes())
    (tmp_path / "model.tflite").write_bytes(predictor.model.litert_path.read_bytes()[:100_000])
    with pytest.raises(PainError, match=r"model\.tflite: damaged"):
        keras_pain.load(tmp_path)


def test_rounding_does_not_cross_level_edge():
    scores = Scores([1], [[0, 1, 0, 0]], [2.49999], [3.0], np.zeros((1, 7)))
    assert get_score_fields(scores, 0)["pain_score"] == 2.4999


def test_unsupported_input_type_returns_error_row(predictor, rest):
    with rest.open("rb") as file:
        for invalid in (rest.read_bytes(), file, None):
            (row,) = predictor.predict(invalid)
            assert row.status == Status.UNREADABLE and "a path, an array or a Pillow image" in row.detail


def test_computed_reference_equals_reference_file(predictor, rest, peak):
    reference = predictor.compute_reference(rest)
    assert predictor.predict(peak, reference=reference) == predictor.predict(peak, reference=rest)


def test_dataframe_has_fixed_dtypes_and_missing_values(predictor, peak):
    rows = predictor.predict([peak, np.zeros((99, 99, 3), np.uint8)])
    table = rows.to_dataframe()
    assert tuple(table.columns) == COLUMNS
    assert table.iloc[0].dropna().to_dict() == {k: v for k, v in rows[0].as_dict().items() if v is not None}
    assert table.loc[1, ["face", "level", "label", "pain_score"]].isna().all()
    assert table.dtypes.equals(Predictions().to_dataframe().dtypes)


def test_landmarks_and_roll_are_in_source_coordinates(predictor, peak, tmp_path):
    image = Image.open(peak)
    image.resize((3200, 2400)).save(tmp_path / "large.jpg")
    inputs = [
        image,
        tmp_path / "large.jpg",
        image.rotate(30, Image.Resampling.BICUBIC),
        tmp_path / "absent.jpg",
    ]
    table = predictor.predict(inputs).to_dataframe(landmarks=True)
    points = table.filter(regex="_[xy]$").to_numpy()
    np.testing.assert_allclose(points[1] / 10, points[0], atol=4)
    assert table.x[0] < table.left_eye_x[0] < table.right_eye_x[0] < table.x[0] + table.width[0]
    assert table.roll[2] - table.roll[0] == pytest.approx(30, abs=8)
    assert np.isnan([*points[3], table.roll[3]]).all()


def test_library_changes_no_process_wide_setting(peak):
    script = """
import logging, os, sys, warnings, cv2, PIL.Image
def get_settings():
    return cv2.getNumThreads(), dict(os.environ), list(warnings.filters), list(logging.root.handlers)
cv2.setNumThreads(3)
before = get_settings()
import keras_pain
keras_pain.load().predict(sys.argv[1])
assert get_settings() == before
"""
    subprocess.run([sys.executable, "-c", script, peak], check=True)
