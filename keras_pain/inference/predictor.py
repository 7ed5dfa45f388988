"""Score images and video. Only `Predictor.to_keras` imports TensorFlow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.detector import FaceDetector
from keras_pain.faces.template import CROP_SHAPE
from keras_pain.faces.tracking import Tracker
from keras_pain.inference.keyframes import KeyframeScorer
from keras_pain.inference.postprocessing import FrameDetections, FrameOutput, Postprocessor, score_frames
from keras_pain.inference.prediction import Prediction, Predictions
from keras_pain.inference.reference import Reference, Span, build_reference
from keras_pain.media.frame import Frame
from keras_pain.media.images import read_sequence
from keras_pain.media.listing import is_video
from keras_pain.media.sources import Input, Source, list_sources
from keras_pain.models.large import LargeScorer
from keras_pain.models.saving import StoredModel, load_model_directory
from keras_pain.scoring.status import STATUS_DETAILS, Status
from keras_pain.utils.concurrency import get_worker_count, map_in_threads, split_into_batches
from keras_pain.utils.errors import InputError, InvalidReferenceError

if TYPE_CHECKING:
    import keras

NO_SPAN_MESSAGE = "a still image has no time span to be a reference"


def load(run: str | Path | None = None) -> Predictor:
    """Load a model for prediction.

    Args:
        run: `"fast"`, `"large"`, a run directory or a copy of its weights. None is the default model.

    Returns:
        A `Predictor`.

    Raises:
        ModelError: If the model is missing, corrupt or of an unsupported format.
    """
    return Predictor(load_model_directory(run))


class Predictor:
    """Detects faces and scores them. One predictor serves any number of calls and threads.

    Attributes:
        name: The model's name, as in the `model` column.
        spec: The model's `OutputSpec`.
    """

    def __init__(self, model: StoredModel) -> None:
        self.model = model
        self.name = model.name
        self.detector = FaceDetector()
        self._scorer = model.load_scorer()
        self.spec = self._scorer.spec

    def predict(
        self,
        inputs: Input | Iterable[Input],
        *,
        reference: Input | Reference | None = None,
        reference_span: tuple[float, float] | None = None,
        sequence_fps: float | None = None,
        smooth: bool = True,
    ) -> Predictions:
        """Score every face. The arguments are those of `stream`.

        Returns:
            A list of `Prediction`, whose `to_dataframe` method converts it to a pandas DataFrame.
        """
        return Predictions(
            self.stream(
                inputs,
                reference=reference,
                reference_span=reference_span,
                sequence_fps=sequence_fps,
                smooth=smooth,
            )
        )

    def stream(
        self,
        inputs: Input | Iterable[Input],
        *,
        reference: Input | Reference | None = None,
        reference_span: tuple[float, float] | None = None,
        sequence_fps: float | None = None,
        smooth: bool = True,
    ) -> Iterator[Prediction]:
        """Score every face, in constant memory.

        Args:
            inputs: Files, directories, RGB arrays or Pillow images: one, or any iterable of them.
            reference: An image or clip of the same subject at rest, or a result of `compute_reference`.
            reference_span: Start and end, in seconds, of the rest: in `reference`, or else in each input.
            sequence_fps: Treat the images of each directory, or the arrays, as a video of this frame rate.
            smooth: Whether to combine each frame of a video with those before it. With False a large model
                also runs its encoder on every frame, which is several times slower.

        Yields:
            A `Prediction` for each face, and for each image or frame without one, in the order of `inputs`.

        Raises:
            InvalidReferenceError: If the reference does not show one face at rest.
        """
        if sequence_fps is not None and not 0 < sequence_fps < np.inf:
            raise InputError(f"`sequence_fps` must be positive. Received: {sequence_fps}")
        resolved = self._resolve_reference(reference, reference_span)
        get_group = partial(_get_source_group, by_directory=sequence_fps is not None)
        for group, sources in groupby(list_sources(inputs), key=get_group):
            if group == "videos":
                for path in sources:
                    yield from self._predict_video([path], None, resolved, smooth)
            elif sequence_fps is not None:
                yield from self._predict_video(sources, sequence_fps, resolved, smooth)
            elif isinstance(resolved, Span):
                raise InvalidReferenceError(f"{_get_source_name(next(sources))}: {NO_SPAN_MESSAGE}")
            else:
                for output in self._score_images(sources):
                    yield from Postprocessor(self.name, self.spec, resolved, smooth=False).process_frame(
                        output
                    )

    def stream_frames(
        self,
        frames: Iterable[Frame],
        reference: Input | Reference | None = None,
        reference_span: tuple[float, float] | None = None,
        *,
        read_ahead: bool = False,
    ) -> Iterator[tuple[Frame, list[Prediction]]]:
        """Yield each frame with its tracked and smoothed predictions.

        A `reference_span` of these frames applies from the moment that it has passed. `read_ahead` uses more
        cores, but delays the results and yields the frames without their pixels.
        """
        resolved = self._resolve_reference(reference, reference_span)
        postprocessor = Postprocessor(self.name, self.spec, resolved, smooth=True)
        if read_ahead:
            outputs = self._score_tracks_ahead(frames, smooth=True)
        else:
            score_batch = self._create_video_scorer()
            outputs = (score_batch([detections])[0] for detections in self._track_faces(frames))
        return ((output.frame, postprocessor.process_frame(output)) for output in outputs)

    def compute_reference(self, source: Input, span: tuple[float, float] | None = None) -> Reference:
        """Compute a resting reference once, to pass as `reference` to any number of calls.

        Args:
            source: An image or clip of one subject at rest.
            span: Start and end, in seconds, of the rest within a clip.

        Raises:
            InvalidReferenceError: If `source` does not show one face at rest.
        """
        parsed_span = _parse_span(span)
        first, *others = list(list_sources(source)) or [Frame("the reference", error="the list is empty")]
        name = _get_source_name(first)
        if others:
            raise InvalidReferenceError(
                f"{name}: a reference is one image or clip, but there are several here"
            )
        if isinstance(first, Path) and is_video(first):
            outputs = self.score_video([first], None)
        elif parsed_span:
            raise InvalidReferenceError(f"{name}: {NO_SPAN_MESSAGE}")
        else:
            outputs = self._score_images([first])
        return Reference(self._build_reference(outputs, parsed_span).outputs)

    def score_crops(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the raw outputs `[N, spec.width]` of aligned crops `[N, 192, 192, 3]`, from 0 to 255."""
        if np.shape(crops)[1:] != CROP_SHAPE:
            raise InputError(f"`crops` must have shape {('N', *CROP_SHAPE)}. Received: {np.shape(crops)}")
        return np.concatenate([self._scorer([]), *map_in_threads(self._scorer, split_into_batches(crops))])

    def to_keras(self) -> keras.Model:
        """Load the model as a `keras.Model` with named outputs. This imports TensorFlow.

        Returns:
            A model from aligned RGB crops `[B, 192, 192, 3]`, from 0 to 255, to a dict of `pain_score`,
            `level`, `probabilities`, `pspi`, `action_units` and `status`. `status` is an index into
            `keras_pain.scoring.status.STATUSES`; unless it is 0 the other outputs are -1.
        """
        network = self.model.load_network()
        from keras_pain.inference.named_outputs import build_named_output_model

        return build_named_output_model(network)

    def _score_frames(self, frames: Sequence[FrameDetections]) -> list[FrameOutput]:
        return score_frames(self._scorer, self.spec, frames)

    def _create_video_scorer(self) -> Callable[[Sequence[FrameDetections]], list[FrameOutput]]:
        return KeyframeScorer(self._scorer) if isinstance(self._scorer, LargeScorer) else self._score_frames

    def _score_images(self, sources: Iterable[Source]) -> Iterator[FrameOutput]:
        def score_batch(batch: list[Source]) -> list[FrameOutput]:
            return self._score_frames([self._detect_faces(source) for source in batch])

        return chain.from_iterable(map_in_threads(score_batch, split_into_batches(sources), buffer_size=2))

    def _detect_faces(self, source: Source) -> FrameDetections:
        if isinstance(source, Path):
            frame, faces = self.detector.detect_faces_in_file(source)
        else:
            frame, faces = source, [] if source.pixels is None else self.detector.detect_faces(source.pixels)
        return replace(frame, pixels=None), dict(enumerate(faces))

    def _predict_video(
        self, sources: Iterable[Source], fps: float | None, reference: Reference | Span | None, smooth: bool
    ) -> Iterator[Prediction]:
        if isinstance(reference, Span):
            # Tracking is deterministic, so the track ID holds in the second pass.
            sources = list(sources)
            reference = self._build_reference(self.score_video(sources, fps), reference)
        postprocessor = Postprocessor(self.name, self.spec, reference, smooth=smooth)
        for output in self.score_video(sources, fps, smooth=smooth):
            yield from postprocessor.process_frame(output)

    def score_video(
        self, sources: Iterable[Source], fps: float | None, *, smooth: bool = True
    ) -> Iterator[FrameOutput]:
        """Yield the raw outputs for each tracked face of a video, or of images at `fps` frames a second."""
        if fps is None:
            from keras_pain.media.video import read_video_ahead  # Importing FFmpeg would delay one image.

            frames = read_video_ahead(_get_source_name(next(iter(sources))))
        else:
            frames = read_sequence(sources, fps)
        return self._score_tracks_ahead(frames, smooth=smooth)

    def _score_tracks_ahead(self, frames: Iterable[Frame], *, smooth: bool) -> Iterator[FrameOutput]:
        """Track on the caller's thread, and score on others."""
        detections = ((replace(frame, pixels=None), faces) for frame, faces in self._track_faces(frames))
        score_batch = self._create_video_scorer() if smooth else self._score_frames
        # Tracking takes a core. Keyframes are selected in order, and the encoder has its own threads.
        workers = 1 if self.model.encoder else max(get_worker_count() - 1, 1)
        return chain.from_iterable(
            map_in_threads(score_batch, split_into_batches(detections), workers=workers, buffer_size=2)
        )

    def _track_faces(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        tracker = Tracker(self.detector)
        for frame in frames:
            yield frame, {} if frame.pixels is None else tracker.update(frame.pixels, frame.time or 0.0)

    def _resolve_reference(
        self, reference: Input | Reference | None, span: tuple[float, float] | None
    ) -> Reference | Span | None:
        if reference is None:
            return _parse_span(span)
        if not isinstance(reference, Reference):
            return self.compute_reference(reference, span)
        if span is not None:
            raise InvalidReferenceError("pass the span of a computed reference to `compute_reference`")
        return reference

    def _build_reference(self, outputs: Iterator[FrameOutput], span: Span | None) -> Reference:
        start, end = span or (0, np.inf)
        frames, name, cause = [], "", "the video ends before this span"
        for frame, faces in takewhile(lambda output: (output.frame.time or 0) <= end, outputs):
            name, cause = f"{frame.path}, {span}" if span else frame.path, frame.error or cause
            if (frame.time or 0) >= start and not frame.error:
                if faces is None:
                    detail = STATUS_DETAILS[Status.TOO_MANY_FACES]
                    raise InvalidReferenceError(f"{name}: cannot be a reference: {detail}")
                frames.append(faces)
        if not frames:
            raise InvalidReferenceError(f"{name}: cannot be a reference: {cause}")
        return build_reference(name, frames, self.spec)


def _parse_span(seconds: tuple[float, float] | None) -> Span | None:
    span = None if seconds is None else Span(*seconds)
    if span and not 0 <= span.start < span.end:
        raise InvalidReferenceError(f"the reference span, {span}, must start at 0 or later and then end")
    return span


def _get_source_group(source: Source, *, by_directory: bool) -> str | Path:
    if isinstance(source, Frame):
        return "images"
    return "videos" if is_video(source) else source.parent if by_directory else "images"


def _get_source_name(source: Source) -> str:
    return source.path if isinstance(source, Frame) else str(source)
