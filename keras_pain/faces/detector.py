"""Detect and align faces without TensorFlow."""

import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.face import Face
from keras_pain.faces.opencv_backend import LiteRTNetworks, OpenCVBackend
from keras_pain.faces.search import search_faces
from keras_pain.media.frame import Frame
from keras_pain.media.images import read_image

# Part of the crop cache's key. Increment it with any change to decoding, detection, alignment or quality
# checks that alters a crop or its status.
DETECTOR_VERSION = 3
# Pixels of height. In a reduced image, a smaller face has lost detail that its crop would show.
MIN_REDUCED_FACE_SIZE = 150
LARGE_IMAGE_PIXELS = 13_000_000  # Only one thread at a time holds a larger image, which bounds memory.


class FaceDetector:
    """Detects and aligns faces. One detector serves any number of threads."""

    def __init__(self) -> None:
        # After freeing a block this large, glibc reuses the memory of frames instead of faulting it in anew.
        np.empty(31 * 2**20, np.uint8)
        self.networks = LiteRTNetworks()
        self._large_image_lock = threading.RLock()

    def detect_faces(self, pixels: NDArray[np.uint8], scale: float = 1.0) -> list[Face]:
        """Detect the faces of any roll in an image.

        Args:
            pixels: RGB `[H, W, 3]`.
            scale: Source pixels per pixel of `pixels`. Above 1, a very small face is only a candidate.

        Returns:
            The faces, largest first.
        """
        backend = OpenCVBackend(pixels, self.networks, scale=scale)
        return backend.extract_faces(search_faces(backend))

    def detect_faces_in_file(self, path: str | Path) -> tuple[Frame, list[Face]]:
        """Read an image file and detect its faces. A large JPEG is decoded in full only if they need that."""
        with ExitStack() as held_locks:

            def reserve_memory(pixel_count: int) -> None:
                if pixel_count > LARGE_IMAGE_PIXELS:
                    held_locks.enter_context(self._large_image_lock)

            for reduce in (True, False):
                frame = read_image(path, reduce=reduce, reserve_memory=reserve_memory)
                faces = [] if frame.pixels is None else self.detect_faces(frame.pixels, frame.scale)
                sizes = (max(face.box[2:]) for face in faces)
                if frame.scale == 1 or min(sizes, default=0) >= MIN_REDUCED_FACE_SIZE:
                    break
        return frame, faces
