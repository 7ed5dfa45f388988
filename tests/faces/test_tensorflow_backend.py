import cv2
import numpy as np
import pytest

from keras_pain.faces import signatures
from keras_pain.faces.tensorflow_backend import GraphFaceDetector
from keras_pain.scoring.status import STATUSES


@pytest.mark.parametrize(("name", "network"), [("detect", "detector"), ("refine", "refiner")])
def test_litert_file_matches_weights_file(detector, portraits, name, network):
    crop = np.float32(detector.detect_faces(portraits[0])[0].crop[None])
    inputs = {
        "detect": {"images": crop[:, :160]},
        "refine": {"patches": crop[:, ::3, ::3], "boxes": np.float32([[160, 120, 130, 20]])},
    }[name]
    expected = getattr(signatures, name)(**inputs)
    np.testing.assert_allclose(getattr(detector.networks, network).run(**inputs), expected, atol=2e-3)


def test_quantized_detector_approximates_weights_file(detector, draw_scene):
    images = draw_scene((0, 60, 80, 70, 40), (1, 170, 60, 30, 200), size=(224, 160))[None]
    expected = np.reshape(signatures.detect(np.float32(images)), (-1, 6))
    actual = detector.networks.quantized_detector.run(images=images).reshape(-1, 6)
    is_face = expected[:, 0] > 0
    assert is_face.sum() >= 2
    np.testing.assert_allclose(actual[is_face, 0], expected[is_face, 0], atol=0.7)
    np.testing.assert_allclose(actual[is_face, 1:], expected[is_face, 1:], atol=0.25)


def test_tensorflow_backend_matches_opencv_backend(detector, draw_scene, portraits):
    graph_detector = GraphFaceDetector()
    cases = [
        (portraits[0] // 4, 1),
        (draw_scene((0, 150, 240, 220), (1, 400, 120, 100), (2, 560, 80, 60), size=(641, 479)), 3),
        (draw_scene((1, 300, 250, 140, 90)), 1),
        (draw_scene((1, 80, 60, 22), size=(160, 120)), 1),
        (draw_scene((1, 500, 300, 30)), 1),
        (cv2.GaussianBlur(draw_scene((1, 320, 240, 200)), (0, 0), 7), 1),
        (draw_scene((2, 1000, 700, 1100), size=(2000, 1500)), 1),
        (detector.detect_faces(portraits[1])[0].crop[30:175, 24:168], 1),
        (draw_scene(size=(100, 80)), 0),
        (np.zeros((1, 1, 3), np.uint8), 0),
        (np.zeros((2, 9000, 3), np.uint8), 0),
    ]
    for pixels, face_count in cases:
        actual, expected = graph_detector.detect_faces(pixels, 1.0), detector.detect_faces(pixels)
        assert len(expected) == face_count
        assert [STATUSES[status] for status in actual.statuses.numpy()] == [face.status for face in expected]
        for index, face in enumerate(expected):
            np.testing.assert_allclose(actual.landmarks[index], face.landmarks, atol=0.001 * face.box[3])
            np.testing.assert_allclose(actual.boxes[index], face.box, atol=0.002 * face.box[3])
            assert np.abs(actual.crops[index].numpy().astype(int) - face.crop).mean() < 0.2
