"""Video files as upright frames with their presentation times."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from keras_pain.media.demuxing import (
    check_file_end,
    demux_file,
    get_declared_duration,
    list_other_video_tracks,
    open_video_file,
)
from keras_pain.media.frame import Frame
from keras_pain.media.video_decoder import DecodedFrame, VideoDecoder, convert_to_rgb, select_video_stream
from keras_pain.utils.concurrency import prefetch
from keras_pain.utils.errors import InputError

BATCH_PIXELS, MAX_BATCH_SIZE = 2_500_000, 8
BUFFERED_BATCHES = 4  # Keeps the decoder busy while a whole frame is searched for faces.


def read_video(path: str | Path) -> Iterator[Frame]:
    """Yield every frame of a video file. A bad file raises nothing.

    Args:
        path: The file.

    Yields:
        Frames in order. A damaged one has an `error` instead of pixels. If the file cannot be opened, is
        truncated or has further video tracks, a last frame without `index` and `time` reports that.
    """
    reformatter = VideoReformatter()
    return (convert_to_rgb(decoded, reformatter) for decoded in _decode_file(path))


def read_video_ahead(path: str | Path) -> Iterator[Frame]:
    """Yield the frames of `read_video`, decoded on another thread.

    They are converted to RGB only when requested, which halves the buffer and leaves them in the CPU cache.
    """
    reformatter = VideoReformatter()
    batches = prefetch(_batch_frames(_decode_file(path)), buffer_size=BUFFERED_BATCHES)
    return (convert_to_rgb(decoded, reformatter) for decoded in chain.from_iterable(batches))


def read_duration(path: str | Path) -> float:
    """Return a video's seconds from its header, or FFmpeg's estimate; 0 if unknown or unreadable."""
    try:
        with open_video_file(path) as container:
            return max(get_declared_duration(container, select_video_stream(container)), 0.0)
    except InputError, OSError, av.FFmpegError:
        return 0.0


def _batch_frames(frames: Iterator[DecodedFrame]) -> Iterator[list[DecodedFrame]]:
    """Passing an item between threads costs as much as decoding a small frame."""
    for first in frames:
        pixel_count = (
            first.video_frame.width * first.video_frame.height if first.video_frame else BATCH_PIXELS
        )
        yield [first, *islice(frames, min(max(BATCH_PIXELS // pixel_count, 1), MAX_BATCH_SIZE) - 1)]


def _decode_file(path: str | Path) -> Iterator[DecodedFrame]:
    last: DecodedFrame | None = None
    errors, other_tracks = [], []
    try:
        with open_video_file(path) as container:
            stream = select_video_stream(container)
            other_tracks = list_other_video_tracks(container, stream)
            decoder = VideoDecoder(stream, str(path))
            for packet in demux_file(container, stream):
                for last in decoder.decode(packet):
                    yield last
            if last is None:
                raise InputError("has no frame that can be decoded")
            check_file_end(path, container, stream, decoder.end_time)
    except InputError as error:
        errors.append(str(error))
    except av.FFmpegError as error:
        errors.append(f"{'not a video, or damaged' if last is None else 'damaged'} ({error.strerror})")
    except OSError as error:
        errors.append(error.strerror or str(error))
    if errors and last is not None:
        errors = [f"ends after frame {last.frame.index}, at {last.frame.time:.2f} s: {errors[0]}"]
    errors += [
        f"video track {index} was not scored, as one track of a file is read; extract it with "
        f"`ffmpeg -i FILE -map 0:v:{index} -c copy track{index}.mkv`"
        for index in other_tracks
    ]
    if errors:
        yield DecodedFrame(Frame(str(path), error="; ".join(errors)))
