import numpy as np
import pytest

from keras_pain.faces.tracking import Tracker


@pytest.fixture
def track_heads(detector, draw_scene):
    """Takes the heads of each frame, and returns the x of each face by track id for each frame."""

    def track_frames(frames, fps=10):
        tracker = Tracker(detector)
        results = (tracker.update(draw_scene(*heads), index / fps) for index, heads in enumerate(frames))
        return [{track_id: face.rotated_box[0] for track_id, face in faces.items()} for faces in results]

    return track_frames


@pytest.mark.parametrize(("fps", "deadline_index"), [(3, 1), (10, 5), (30, 13)])
@pytest.mark.parametrize("newcomer", [(1, 450, 240, 200), (1, 450, 240, 74, 120)], ids=["large", "rolled"])
def test_new_face_gets_new_id_within_half_a_second(track_heads, fps, deadline_index, newcomer):
    first = (0, 150, 240, 90)
    results = track_heads([[first]] + [[first, newcomer]] * (fps // 2), fps)
    assert all(faces[0] == pytest.approx(150, abs=10) for faces in results)
    assert results[deadline_index][1] == pytest.approx(450, abs=15)


@pytest.mark.parametrize(("first", "second"), [(0, 1), (3, 2), (4, 5)])
@pytest.mark.parametrize("speeds", [(1, 1), (0, 1), (1, 0)])
def test_crossing_people_keep_their_ids(track_heads, first, second, speeds):
    positions = [(320 + speeds[0] * step, 320 - speeds[1] * step) for step in np.linspace(-220, 220, 30)]
    results = track_heads([[(first, back, 240, 130), (second, front, 250, 110)] for back, front in positions])
    assert set(results[0]) == set(results[-1]) == set().union(*results) == {0, 1}
    for faces, expected in zip(results, positions, strict=True):
        assert all(x == pytest.approx(expected[track_id], abs=40) for track_id, x in faces.items())


def test_returning_person_keeps_id_and_other_person_gets_new_id(track_heads):
    gap = [[]] * 8
    results = track_heads(
        [[(0, 200, 240, 120)], *gap, [(1, 200, 240, 120)], *gap, [(0, 450, 200, 120)]], fps=2
    )
    assert [list(faces) for faces in results if faces] == [[0], [1], [0]]


def test_face_is_dropped_in_first_frame_without_it(track_heads):
    assert [list(faces) for faces in track_heads([[(0, 200, 240, 120)]] * 2 + [[]] * 2)] == [[0], [0], [], []]


def test_rolled_face_that_enters_empty_scene_is_found_immediately(track_heads):
    results = track_heads([[]] * 3 + [[(1, 300 + 3 * step, 240, 100, 90)] for step in range(8)])
    assert [list(faces) for faces in results[3:]] == [[0]] * 8


def test_tiny_face_is_found_beside_large_face(track_heads):
    assert list(track_heads([[(0, 160, 240, 200), (1, 480, 240, 32, 90)]])[0]) == [0, 1]


def test_time_lapse_keeps_id_when_lighting_changes(detector, draw_scene):
    tracker, pixels = Tracker(detector), draw_scene((0, 320, 240, 160))
    for index, gains in enumerate([(1, 1), (0.4, 1), None, (1, 0.5)]):
        light = np.interp(np.arange(640), [260, 380], gains or (0, 0))[:, None]
        assert list(tracker.update(np.uint8(pixels * light), 60 * index)) == ([0] if gains else [])


def test_tracked_landmarks_match_those_of_still_image(detector, draw_scene):
    tracker = Tracker(detector)
    for index in range(12):
        pixels = draw_scene((1, 200 + 9 * index, 240, 120 + 3 * index, 2 * index))
        actual, (expected,) = tracker.update(pixels, index / 10)[0], detector.detect_faces(pixels)
        assert np.abs(actual.landmarks - expected.landmarks).mean() < 0.01 * expected.box[3]


def test_frame_size_may_change(detector, draw_scene):
    tracker = Tracker(detector)
    tracker.update(draw_scene((0, 400, 240, 120)), 0)
    assert list(tracker.update(draw_scene((0, 200, 120, 60), size=(320, 240)), 0.1)) == [0]
