"""The `monitor` workflow: score a recording or a live source, and raise alerts as they happen."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import av

from keras_pain.inference.prediction import Prediction
from keras_pain.inference.predictor import Predictor
from keras_pain.media.frame import Frame
from keras_pain.monitoring.alerts import Alert, AlertEngine
from keras_pain.monitoring.annotation import format_prediction
from keras_pain.monitoring.episodes import AlertConfig
from keras_pain.monitoring.source import MonitorSource, open_source
from keras_pain.monitoring.writer import MonitorWriter
from keras_pain.utils.console import logger
from keras_pain.utils.errors import InputError, OutputError
from keras_pain.utils.text import format_count


def monitor_source(
    source: str | Path,
    predictor: Predictor,
    *,
    on_alert: Callable[[Alert], None],
    on_status: Callable[[str], None] = lambda status: None,
    should_stop: Callable[[], bool] = lambda: False,
    config: AlertConfig | None = None,
    output_directory: Path | None = None,
    video: bool = False,
    fps: float = 10.0,
    reference: Path | None = None,
    reference_span: tuple[float, float] | None = None,
) -> dict[str, Any]:
    """Score a source frame by frame until it ends or `should_stop` returns True.

    Args:
        source: A video, a directory of numbered frames, a camera's number or a stream's URL.
        predictor: The model.
        on_alert: Called with each alert as it is raised.
        on_status: Called after each frame with one line that gives its time and scores.
        should_stop: Called after each frame.
        config: The thresholds of alerts. Defaults to `AlertConfig()`.
        output_directory: A missing or empty directory for the files that `docs/monitor.md` lists.
        video: Whether those include an annotated video.
        fps: Frames per second of a directory.
        reference: An image or clip of the person at rest.
        reference_span: The seconds of rest, in `reference` or else in `source`.

    Returns:
        The content of `summary.json`.

    Raises:
        InputError: If the source gives no frame at all.
        OutputError: If `output_directory` is in use or, after the last alert, could not be written.
    """
    config = config or AlertConfig()
    opened = open_source(str(source), fps=fps, timeout=config.lost_after)
    scored_frames = predictor.stream_frames(
        opened.frames, reference, reference_span, read_ahead=not (opened.is_live or video)
    )
    if opened.fps:
        config = replace(config, lost_after=max(config.lost_after, 1 / fps))
    monitor = Monitor(
        opened, predictor.name, config, on_alert=on_alert, output_directory=output_directory, video=video
    )
    rate = f" at {fps:g} frames a second (see --fps)" if opened.fps else ""
    logger.info(f"Watching {opened.name}{rate} with the model {predictor.name}. Ctrl-C stops.")
    summary = monitor.run(scored_frames, on_status=on_status, should_stop=should_stop)
    if reference_span and not reference and monitor.engine.time <= reference_span[1]:
        logger.warning("The source ended before --reference-span had passed, so no reference was applied.")
    return summary


def format_summary(summary: dict[str, Any]) -> str:
    """Return the result of `monitor_source` as a paragraph."""
    text = (
        f"{format_count(summary['pain_episodes'], 'episode')} of pain, {summary['laughter_episodes']} of "
        f"laughter. A face was scored in {summary['observed_share'] or 0:.0%} of {summary['seconds']:.1f} s."
    )
    if dropped_count := summary["dropped_frames"]:
        text += f" {dropped_count:,} of {dropped_count + summary['frames']:,} frames were dropped to keep up."
    if summary["unreadable_frames"] and not summary["live"]:
        text += f" {format_count(summary['unreadable_frames'], 'frame')} could not be read;"
        text += f" the first error: {summary['first_error']}."
    return text


class Monitor:
    """Sends each alert to `on_alert`, and keeps everything so far in `output_directory`, however a run ends.

    If writing fails, as on a full disk, alerts continue and the error is raised at the end. `monitor_source`
    describes the arguments.
    """

    def __init__(
        self,
        source: MonitorSource,
        model_name: str,
        config: AlertConfig,
        *,
        on_alert: Callable[[Alert], None],
        output_directory: Path | None = None,
        video: bool = False,
    ) -> None:
        self.engine = AlertEngine(config)
        self._source = source
        self._model_name = model_name
        self._on_alert = on_alert
        self._output_directory = output_directory
        self._writer = output_directory and MonitorWriter(output_directory, source, self.engine, video=video)
        self._write_error: str | None = None
        self._first_read_error: str | None = None
        self._frame_count = self._unreadable_count = self._dropped_count = 0

    def run(
        self,
        scored_frames: Iterable[tuple[Frame, list[Prediction]]],
        *,
        on_status: Callable[[str], None] = lambda status: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> dict[str, Any]:
        """Consume the output of `Predictor.stream_frames`, and return the summary."""
        stop_reason = "failed"
        try:
            for frame, predictions in scored_frames:
                self._process_frame(frame, predictions)
                states = (
                    format_prediction(row, self.engine.get_episode_kind(row.face)) for row in predictions
                )
                on_status(f"{self.engine.time:7.1f} s  {' | '.join(states)}")
                if should_stop():
                    stop_reason = "stopped"
                    break
            else:
                stop_reason = "source_ended"
        finally:
            alerts = self.engine.finish(stop_reason)
            summary = self._build_summary(stop_reason)
            try:
                self._send_alerts(alerts)
            finally:
                if self._writer and stop_reason == "failed" and not self._frame_count:
                    self._writer.discard()
                elif self._writer:
                    with self._defer_write_errors():
                        self._writer.finish(summary)
        if self._write_error:
            raise OutputError(f"{self._output_directory}: {self._write_error}")
        return summary

    def _process_frame(self, frame: Frame, predictions: list[Prediction]) -> None:
        if frame.time is None and not self._frame_count:
            raise InputError(f"{frame.path}: {frame.error}")
        self._frame_count += frame.error is None
        self._unreadable_count += frame.error is not None
        self._dropped_count += frame.dropped_count
        self._first_read_error = self._first_read_error or frame.error
        self._send_alerts(self.engine.update(frame.time, predictions, dropped_count=frame.dropped_count))
        if self._writer and not self._write_error:
            with self._defer_write_errors():
                self._writer.add_frame(frame, predictions)

    def _build_summary(self, stop_reason: str) -> dict[str, Any]:
        return {
            "source": self._source.name,
            "live": self._source.is_live,
            "model": self._model_name,
            "ending": stop_reason,
            "frames": self._frame_count,
            "dropped_frames": self._dropped_count,
            "unreadable_frames": self._unreadable_count,
            "first_error": self._first_read_error,
            **self.engine.summarize(),
            **({"write_fault": self._write_error} if self._write_error else {}),
        }

    def _send_alerts(self, alerts: Sequence[Alert]) -> None:
        """A full disk must not suppress an alert, nor a closed pipe keep one off the disk."""
        if not alerts:
            return
        if self._source.is_live:
            clock = datetime.now().astimezone().isoformat(timespec="milliseconds")
            alerts = [replace(alert, clock=clock) for alert in alerts]
        try:
            for alert in alerts:
                self._on_alert(alert)
        finally:
            if self._writer:
                with self._defer_write_errors():
                    self._writer.add_alerts(alerts)

    @contextmanager
    def _defer_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            if not self._write_error:
                cause = error.strerror or error
                self._write_error = f"{cause}, so the files are incomplete from {self.engine.time:.1f} s"
                logger.warning(f"{self._output_directory}: {self._write_error}. Alerts continue.")
