from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from keras_pain.faces.detector import FaceDetector
from keras_pain.faces.template import CROP_SHAPE, CROP_SIZE, LANDMARK_TEMPLATE
from keras_pain.media.images import read_image
from keras_pain.scoring.status import MAX_FACES, Status


def get_centre(face):
    x, y, width, height = face.box
    return x + width / 2, y + height / 2


def get_statuses(detector, pixels):
    return [face.status for face in detector.detect_faces(pixels)]


def compute_mean_difference(crop, other):
    return np.abs(crop.astype(int) - other).mean()


def test_crop_has_landmarks_on_template(detector, portraits):
    for pixels in portraits:
        (face,) = detector.detect_faces(pixels)
        assert (face.crop.shape, face.crop.dtype, face.status) == (CROP_SHAPE, np.uint8, Status.OK)
        (face_in_crop,) = detector.detect_faces(face.crop)
        assert np.abs(face_in_crop.landmarks / CROP_SIZE - LANDMARK_TEMPLATE).mean() < 0.04


@pytest.mark.parametrize("roll", [30, 45, 90, 135, 179, -135, -90, -60])
def test_rolled_face_is_cropped_upright(detector, draw_scene, roll):
    (upright,) = detector.detect_faces(draw_scene((1, 300, 250, 140)))
    (face,) = detector.detect_faces(draw_scene((1, 300, 250, 140, roll)))
    assert get_centre(face) == pytest.approx((300, 250), abs=5)
    assert (face.roll - roll + 180) % 360 == pytest.approx(180, abs=3)
    assert compute_mean_difference(face.crop, upright.crop) < 7
    if abs(roll) == 90:
        assert face.box[2:] == pytest.approx(upright.box[:1:-1], rel=0.06)


@pytest.mark.parametrize("size", [(640, 480), (1280, 720), (1920, 1080)])
def test_small_rolled_patient_is_found_beside_upright_visitor(detector, draw_scene, size):
    height = 74  # The eyes are 25 pixels apart.
    for subject, roll in enumerate(range(0, 360, 45)):
        pixels = draw_scene((11, 180, 240, 260), (subject, 520, 300, height, roll), size=size)
        centres = [get_centre(face) for face in detector.detect_faces(pixels)]
        np.testing.assert_allclose(centres, [(180, 240), (520, 300)], atol=10)


def test_faces_are_sorted_largest_first(detector, draw_scene):
    heads = [(0, 150, 240, 220), (1, 400, 120, 100), (2, 560, 80, 80), (3, 380, 400, 66), (4, 590, 430, 56)]
    faces = detector.detect_faces(draw_scene(*heads))
    np.testing.assert_allclose([get_centre(face) for face in faces], [head[1:3] for head in heads], atol=10)


def test_crowd_is_counted_past_max_faces(detector, draw_scene):
    crowd = np.tile(draw_scene((1, 45, 55, 72), size=(90, 110)), (7, 10, 1))
    assert len(detector.detect_faces(crowd)) == 70 > MAX_FACES


@pytest.mark.parametrize(("height", "roll"), [(36, 0), (50, 90), (1000, 20)])
def test_lone_face_of_extreme_size_is_found(detector, draw_scene, height, roll):
    (face,) = detector.detect_faces(draw_scene((1, 1300, 540, height, roll), size=(1920, 1080)))
    assert face.rotated_box[:2] == pytest.approx((1300, 540), abs=0.1 * height)


def test_dim_grey_and_tightly_cropped_faces_are_found(detector, portraits):
    for pixels in portraits:
        tight = detector.detect_faces(pixels)[0].crop[30:175, 24:168]
        for variant in (pixels // 5, pixels[..., [1, 1, 1]], tight):
            assert len(detector.detect_faces(variant)) == 1


def test_crop_is_black_outside_image(detector, portraits):
    (face,) = detector.detect_faces(np.maximum(detector.detect_faces(portraits[1])[0].crop[:, 24:168], 20))
    assert not face.crop[:, [0, -1]].any()
    assert face.crop[40:150, 40:150].all()


def test_large_face_does_not_alias(detector, draw_scene):
    pixels = draw_scene((1, 700, 700, 900), size=(1400, 1400)).clip(40, 215)
    stripes = np.where(np.arange(1400) % 2, 40, -40)[:, None]
    (expected,) = detector.detect_faces(pixels)
    (actual,) = detector.detect_faces((pixels + stripes).astype(np.uint8))
    assert compute_mean_difference(actual.crop, expected.crop) < 1


def test_images_without_face_have_no_detection(detector, draw_scene):
    noise = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
    clock = cv2.circle(draw_scene(), (320, 240), 120, (250, 250, 250), -1)
    cv2.polylines(clock, [np.array([(260, 190), (320, 240), (390, 180)])], False, 0, 8)
    odd_sizes = [np.zeros(shape, np.uint8) for shape in ((1, 1, 3), (2, 40000, 3), (900, 3, 3))]
    for pixels in (noise, clock, *odd_sizes, *load_sample_images().images):
        assert detector.detect_faces(pixels) == []


def test_tiny_face_is_too_small(detector, draw_scene):
    assert get_statuses(detector, draw_scene((1, 80, 60, 22), size=(160, 120))) == [Status.TOO_SMALL]


def test_face_with_missing_mouth_is_cut_off(detector, draw_scene):
    pixels = draw_scene((1, 320, 240, 200))
    assert get_statuses(detector, pixels[:275]) == [Status.CUT_OFF]
    pixels[280:] = 128
    assert get_statuses(detector, pixels) == [Status.CUT_OFF]


@pytest.mark.parametrize("sigmas", [(7, 7), (14, 0.1), (0.1, 9)], ids=["defocus", "horizontal", "vertical"])
def test_blurred_face_is_reported_despite_noise(detector, draw_scene, sigmas):
    pixels = cv2.GaussianBlur(draw_scene((1, 320, 240, 200)), (0, 0), sigmas[0], sigmaY=sigmas[1])
    noisy = np.clip(pixels + np.random.default_rng(0).normal(0, 3, pixels.shape), 0, 255).astype(np.uint8)
    for variant in (pixels, noisy):
        assert get_statuses(detector, variant) == [Status.BLURRED]


def test_soft_small_dim_or_side_lit_face_is_not_blurred(detector, draw_scene):
    pixels = draw_scene((1, 320, 240, 200))
    side_light = np.interp(np.arange(640), [290, 350], [0.3, 1])[:, None]
    small = draw_scene((1, 80, 60, 36), size=(160, 120))
    for variant in (cv2.GaussianBlur(pixels, (0, 0), 2), small, pixels // 8, np.uint8(pixels * side_light)):
        assert get_statuses(detector, variant) == [Status.OK]


def test_grey_backdrop_is_not_jpeg_filler(detector, draw_scene):
    pixels = draw_scene((1, 320, 240, 200))
    pixels[(pixels == pixels[0, 0]).all(axis=-1)] = 128
    assert get_statuses(detector, pixels) == [Status.OK]


@pytest.mark.parametrize(("height", "expected_scale"), [(1500, 4), (110, 1)])
def test_large_jpeg_is_reduced_unless_face_is_small(detector, draw_scene, tmp_path, height, expected_scale):
    Image.fromarray(draw_scene((1, 4000, 1500, height), size=(6000, 4000))).save(tmp_path / "large.jpg")
    frame, (face,) = detector.detect_faces_in_file(tmp_path / "large.jpg")
    assert frame.scale == expected_scale
    assert np.multiply(get_centre(face), frame.scale) == pytest.approx((4000, 1500), abs=0.06 * height)


@pytest.mark.parametrize(("height", "roll"), [(74, 0), (74, 130), (120, 200), (240, 90)])
def test_small_patient_is_found_beside_visitor_in_reduced_jpeg(detector, draw_scene, tmp_path, height, roll):
    pixels = draw_scene((0, 1000, 1500, 1200), (1, 3000, 1500, height, roll), size=(4000, 3000))
    Image.fromarray(pixels).save(tmp_path / "large.jpg")
    _, faces = detector.detect_faces_in_file(tmp_path / "large.jpg")
    assert [face.status for face in faces] == [Status.OK, Status.OK]


def test_detector_is_thread_safe(detector, portraits):
    with ThreadPoolExecutor(4) as pool:
        actual = [faces[0].box for faces in pool.map(detector.detect_faces, portraits * 2)]
    assert actual == [detector.detect_faces(pixels)[0].box for pixels in portraits] * 2


def test_detector_keeps_opencv_thread_count(portraits, request):
    original_count = cv2.getNumThreads()
    request.addfinalizer(lambda: cv2.setNumThreads(original_count))
    cv2.setNumThreads(3)
    FaceDetector().detect_faces(portraits[0])
    assert cv2.getNumThreads() == 3


def test_real_and_photorealistic_faces_are_found(detector, shared):
    paths = [*shared.glob("photos/*.jpg"), *shared.glob("synpain/*.jpg"), *shared.glob("london/*/*.jpg")]
    for path in [*paths, *sorted(shared.glob("cohort/*/*/*.jpg"))[::13]]:
        assert get_statuses(detector, read_image(path).pixels) == [Status.OK], path
