"""Detects the faces in the files that a table names, and caches the crops of each row's subject."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from keras_pain.datasets.cache import CropCache
from keras_pain.datasets.frame_labels import label_frames, merge_coders
from keras_pain.datasets.schema import TIME_TOLERANCE
from keras_pain.datasets.subject_track import SEVERAL_FACES, Box, SubjectSelector
from keras_pain.faces.detector import FaceDetector
from keras_pain.faces.face import Face
from keras_pain.faces.tracking import Tracker
from keras_pain.media.frame import Frame
from keras_pain.media.listing import is_video
from keras_pain.media.video import read_video
from keras_pain.scoring.status import Status
from keras_pain.utils.concurrency import map_in_threads
from keras_pain.utils.console import create_progress_bar

SAMPLE_INTERVAL_SECONDS = 0.5  # Between the training samples of a label that covers many frames.
MAX_OVERRUN_SECONDS = 1.0  # An interval may end this long after its video.
NO_SUCH_FRAME = "no_such_frame"
SELECTION_COLUMNS = ["face", "face_count", "reason", "detail"]

ImageHalf = Literal["left", "right"] | None


class FrameFaces(NamedTuple):
    """The faces of an image or a video frame, without their pixels.

    Attributes:
        frame: The frame's index. None for an image, and for the error that ends a video.
        time: Its time in seconds, or None.
        boxes: Each face's box, by its track id or its index in the image.
        statuses: Each face's status.
        error: Why the frame could not be read.
    """

    frame: int | None
    time: float | None
    boxes: Mapping[int, Box]
    statuses: Mapping[int, str]
    error: str = ""


def crop_rows(
    root: Path, table: pd.DataFrame, checksums: dict[str, str], cache: CropCache, *, half: ImageHalf = None
) -> pd.DataFrame:
    """Crop the subject's face for each row of a study's table.

    Args:
        root: The directory that `path` is relative to.
        table: The rows.
        checksums: The checksum of each path.
        cache: Where crops are stored and looked up.
        half: Use only the faces in this half of each image.

    Returns:
        A row per image or sampled video frame, with coders merged, in the order of `table`. It adds `crop`,
        the cache key, and `face_count`. If there is no usable face, `reason` and `detail` say why.
    """
    extractor = CropExtractor(root, checksums, cache)
    table = table.assign(_position=range(len(table)))
    is_video_row = table.path.map(is_video).astype(bool)
    parts = [_crop_images(merge_coders(table[~is_video_row]), extractor, half)]
    videos = [rows for _, rows in table[is_video_row].groupby(["subject", "path"], sort=False)]
    results = map_in_threads(extractor.crop_video, videos)
    parts += create_progress_bar(
        results, total=len(videos), desc="Tracking", unit="video", disable=not videos
    )
    rows = pd.concat(parts, ignore_index=True).sort_values("_position", kind="stable")
    rows["crop"] = [
        "" if reason else _get_crop_key(checksums[path], frame if is_video(path) else None, face)
        for path, frame, face, reason in rows[["path", "frame", "face", "reason"]].itertuples(index=False)
    ]
    return rows.drop(columns=["_position", "frame_time"], errors="ignore").reset_index(drop=True)


def track_video_faces(detector: FaceDetector, file: Path) -> Iterator[tuple[Frame, dict[int, Face]]]:
    """Yield each frame of a video, without its pixels, and its faces by track id."""
    tracker = Tracker(detector)
    for frame in read_video(file):
        faces = {} if frame.pixels is None else tracker.update(frame.pixels, frame.time or 0.0)
        yield replace(frame, pixels=None), faces


def select_faces(frames: Sequence[FrameFaces], face: float | None = None) -> pd.DataFrame:
    """Select the subject in each frame of a clip.

    Args:
        frames: All frames of the clip, with boxes by track id.
        face: The subject's track id, if the user gave it.

    Returns:
        A row per frame, with `frame`, `frame_time` and `SELECTION_COLUMNS`.
    """
    selector = SubjectSelector((frame.boxes for frame in frames), face)
    rows = [(f.frame, f.time, *_describe_selection(f, selector.select(f.boxes))) for f in frames]
    table = pd.DataFrame(rows, columns=["frame", "frame_time", *SELECTION_COLUMNS])
    return table.astype(dict.fromkeys(("frame", "frame_time", "face"), float))


def join_video_labels(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """Join the rows of one subject's video to its frames.

    Args:
        rows: Rows of a study's table.
        frames: From `select_faces`, with any further columns.

    Returns:
        The result of `label_frames` with the columns of `frames`, followed by the rows that reach beyond
        the decoded frames.
    """
    decoded = frames.dropna(subset="frame").reset_index(drop=True)
    labels = label_frames(rows, decoded.frame, decoded.frame_time)
    table = pd.concat([labels.drop(columns=decoded, errors="ignore"), decoded], axis=1)
    error = next(iter(frames.detail[frames.frame.isna()]), "")
    times = [0.0, 0.0, *decoded.frame_time]
    duration = 2 * times[-1] - times[-2]
    is_beyond = rows.end.between(duration + MAX_OVERRUN_SECONDS, math.inf, "neither")
    is_beyond |= (rows.start >= duration) & (rows.end < math.inf)
    is_beyond |= rows.frame.notna() & ~rows.frame.isin(decoded.frame)
    if error:
        is_beyond |= rows.frame.isna() & ~(rows.end <= duration)
    detail = error or f"the video ends at {duration:.2f} s, after {len(decoded):,} frames"
    reason = str(Status.UNREADABLE) if error else NO_SUCH_FRAME
    missing = rows[is_beyond].assign(face_count=0, reason=reason, detail=detail)
    return pd.concat([table, missing], ignore_index=True)


def get_subject_face(rows: pd.DataFrame) -> float | None:
    """Return the track id that the rows of a video give for their subject, if any."""
    return next(iter(rows.face.dropna()), None)


class FrameSampler:
    """Chooses the frames of a video to cache, as they are decoded.

    These are the frames that a row names, a frame every `SAMPLE_INTERVAL_SECONDS` where a row covers many,
    and the middle frame of each interval, so that a short interval is not missed.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self._frames = set(rows.frame.dropna())
        spans = rows[rows.frame.isna()]
        self._starts = spans.start.fillna(-math.inf).to_numpy() - TIME_TOLERANCE
        self._ends = spans.end.fillna(math.inf).to_numpy() - TIME_TOLERANCE
        self._midpoints = sorted(((spans.start + spans.end) / 2).dropna())
        self._next_time, self._midpoint_count = -math.inf, 0

    def is_sample(self, frame: int, time: float) -> bool:
        """Return whether to cache this frame. Call it for every frame, in order."""
        midpoint_count = bisect_right(self._midpoints, time + TIME_TOLERANCE)
        is_due = time >= self._next_time or midpoint_count > self._midpoint_count
        self._midpoint_count = midpoint_count
        if is_due and ((self._starts <= time) & (time < self._ends)).any():
            self._next_time = time + SAMPLE_INTERVAL_SECONDS - 1e-3
            return True
        return frame in self._frames


class CropExtractor:
    """Detects the faces of a study's files, unless they are cached. A read error is never cached."""

    def __init__(self, root: Path, checksums: dict[str, str], cache: CropCache) -> None:
        self._root, self._checksums, self._cache = root, checksums, cache
        self._detector = FaceDetector()

    def detect_in_image(self, path: str) -> FrameFaces:
        """Return an image's faces, with boxes in units of its width, and cache their crops."""
        checksum = self._checksums[path]
        if (frames := self._read_frames(checksum)) and self._has_crops(checksum, frames):
            return frames[0]
        image, faces = self._detector.detect_faces_in_file(self._root / path)
        if image.pixels is None:
            return FrameFaces(None, None, {}, {}, image.error or "")
        faces_by_index = dict(enumerate(faces))
        self._write_crops(checksum, None, faces_by_index)
        frame = _describe_faces(None, None, faces_by_index, 1 / image.pixels.shape[1])
        self._write_frames(checksum, [frame])
        return frame

    def crop_video(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Track the faces of one subject's video, and return the rows of its sampled frames."""
        path = rows.path.iloc[0]
        checksum, frames = self._checksums[path], self._read_frames(self._checksums[path])
        if not frames or not self._has_crops(checksum, _select_samples(frames, rows)):
            frames = self._track_video(path, FrameSampler(rows))
        table = join_video_labels(rows, select_faces(frames, get_subject_face(rows)))
        is_sample = table.frame.isin([frame.frame for frame in _select_samples(frames, rows)])
        return table[is_sample | table.frame_time.isna()]

    def _track_video(self, path: str, sampler: FrameSampler) -> list[FrameFaces]:
        checksum = self._checksums[path]
        frames: list[FrameFaces] = []
        for frame, faces in track_video_faces(self._detector, self._root / path):
            if frame.index is None or frame.time is None:
                return [*frames, FrameFaces(None, None, {}, {}, frame.error or "")]
            if sampler.is_sample(frame.index, frame.time):
                self._write_crops(checksum, frame.index, faces)
            frames.append(_describe_faces(frame.index, frame.time, faces)._replace(error=frame.error or ""))
        self._write_frames(checksum, frames)
        return frames

    def _write_crops(self, checksum: str, frame: int | None, faces: Mapping[int, Face]) -> None:
        for face_id, face in faces.items():
            if face.status == Status.OK:
                self._cache.write_crop(_get_crop_key(checksum, frame, face_id), face.crop)

    def _has_crops(self, checksum: str, frames: Iterable[FrameFaces]) -> bool:
        return all(
            self._cache.has_crop(_get_crop_key(checksum, frame.frame, face_id))
            for frame in frames
            for face_id, status in frame.statuses.items()
            if status == Status.OK
        )

    def _write_frames(self, checksum: str, frames: list[FrameFaces]) -> None:
        content = [
            (f.frame, f.time, list(f.boxes.items()), list(f.statuses.items()), f.error) for f in frames
        ]
        self._cache.set_metadata(f"{checksum}-faces", content)

    def _read_frames(self, checksum: str) -> list[FrameFaces]:
        return [
            FrameFaces(frame, time, dict(boxes), dict(statuses), error)
            for frame, time, boxes, statuses, error in self._cache.get_metadata(f"{checksum}-faces") or ()
        ]


def _crop_images(rows: pd.DataFrame, extractor: CropExtractor, half: ImageHalf) -> pd.DataFrame:
    paths = rows.path.unique()
    results = map_in_threads(extractor.detect_in_image, paths)
    progress_bar = create_progress_bar(results, total=len(paths), desc="Finding faces", unit="image")
    image_by_path = {path: _keep_half(image, half) for path, image in zip(paths, progress_bar, strict=True)}
    rows = rows.reset_index(drop=True)
    images = [image_by_path[path] for path in rows.path]
    choices: list[int | str] = [
        _choose_face(image, face) for image, face in zip(images, rows.face, strict=True)
    ]
    unresolved = rows[rows.frame.notna() & rows.face.isna()].sort_values("frame", kind="stable")
    for _, sequence in unresolved.groupby(["subject", "sequence"]):
        if any(len(images[index].boxes) > 1 for index in sequence.index):
            # Each detection is a track of its own, which the selector links to the next by position.
            track_ids = count()
            tracks = [{next(track_ids): face for face in images[index].boxes} for index in sequence.index]
            pairs = list(zip(sequence.index, tracks, strict=True))
            selector = SubjectSelector(
                {t: images[i].boxes[face] for t, face in ids.items()} for i, ids in pairs
            )
            for index, face_by_track in pairs:
                choice = selector.select(face_by_track)
                choices[index] = choice if isinstance(choice, str) else face_by_track[choice]
    selections = pd.DataFrame(
        map(_describe_selection, images, choices, strict=True), columns=SELECTION_COLUMNS
    )
    return rows.drop(columns="face").join(selections.astype({"face": float}))


def _keep_half(image: FrameFaces, half: ImageHalf) -> FrameFaces:
    if half is None:
        return image
    boxes = {i: box for i, box in image.boxes.items() if (box[0] + box[2] / 2 < 0.5) == (half == "left")}
    return image._replace(boxes=boxes)


def _choose_face(image: FrameFaces, requested_face: float) -> int | str:
    """In a single image, any second face could be the subject, whatever its size."""
    faces = [face for face in image.boxes if math.isnan(requested_face) or face == requested_face]
    return faces[0] if len(faces) == 1 else SEVERAL_FACES if faces else str(Status.NO_FACE)


def _describe_selection(frame: FrameFaces, choice: int | str) -> tuple[int | None, int, str, str]:
    """Return the values of `SELECTION_COLUMNS`."""
    if frame.error:
        return None, 0, str(Status.UNREADABLE), frame.error
    if isinstance(choice, str):
        return None, len(frame.boxes), choice, ""
    status = frame.statuses[choice]
    return choice, len(frame.boxes), "" if status == Status.OK else str(status), ""


def _describe_faces(
    frame: int | None, time: float | None, faces: Mapping[int, Face], scale: float = 1.0
) -> FrameFaces:
    boxes = {face_id: [round(float(x) * scale, 4) for x in face.box] for face_id, face in faces.items()}
    return FrameFaces(frame, time, boxes, {face_id: str(face.status) for face_id, face in faces.items()})


def _select_samples(frames: list[FrameFaces], rows: pd.DataFrame) -> list[FrameFaces]:
    sampler = FrameSampler(rows)
    return [f for f in frames if f.frame is not None and sampler.is_sample(f.frame, f.time or 0.0)]


def _get_crop_key(checksum: str, frame: float | None, face: float) -> str:
    return f"{checksum}-{'image' if frame is None else int(frame)}-{int(face)}"
