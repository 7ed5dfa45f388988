"""Stores face crops on disk, so that each face is detected once.

An entry is named after the content of its source file and is written atomically, so entries never go stale
and any number of runs can share the cache. Crops are raw pixels, exactly those that prediction sees.
"""

import hashlib
import json
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.detector import DETECTOR_VERSION
from keras_pain.faces.opencv_backend import LITERT_FILES
from keras_pain.faces.template import CROP_SHAPE, CROP_SIZE, LANDMARK_TEMPLATE
from keras_pain.utils.errors import PainError
from keras_pain.utils.files import get_cache_directory, make_private_directory, write_file_atomically

ROW_BYTES = CROP_SIZE * 3
CROP_BYTES = CROP_SIZE * ROW_BYTES
HASHED_ROW_COUNT = 16
CACHE_CHANGED_MESSAGE = "the crop cache was cleared or damaged while in use; run the command again"


def get_crop_cache_directory() -> Path:
    """Return the directory of every cached crop. It can be deleted whenever no run is using it."""
    return get_cache_directory() / "crops"


def clear_cache() -> None:
    """Delete the crops of every detector version, including those of earlier releases."""
    for directory in get_crop_cache_directory().glob("*-*/"):
        shutil.rmtree(directory)


@cache
def get_cache_version() -> str:
    """Return `DETECTOR_VERSION` and the digest of its weights. A change of either starts a new cache."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in LITERT_FILES))
    return f"{DETECTOR_VERSION}-{digest.hexdigest()[:12]}"


class CropCache:
    """Crops and JSON metadata, by key."""

    def __init__(self) -> None:
        parent = make_private_directory(get_crop_cache_directory())
        self.directory = make_private_directory(parent / f"detector-{get_cache_version()}")

    def crop_file(self, key: str) -> str:
        """Return the path of a crop's raw bytes."""
        return f"{self.directory}/{key[:2]}/{key}.rgb"

    def has_crop(self, key: str) -> bool:
        try:
            return Path(self.crop_file(key)).stat().st_size == CROP_BYTES
        except FileNotFoundError:
            return False

    def write_crop(self, key: str, crop: NDArray[np.uint8]) -> None:
        self._write_file(Path(self.crop_file(key)), crop.tobytes())

    def read_crops(self, keys: Sequence[str]) -> NDArray[np.uint8]:
        """Read crops as `[N, 192, 192, 3]`."""
        crops = np.empty((len(keys), *CROP_SHAPE), np.uint8)
        try:
            for crop, key in zip(crops, keys, strict=True):
                crop[...] = np.fromfile(self.crop_file(key), np.uint8).reshape(CROP_SHAPE)
        except (FileNotFoundError, ValueError) as error:
            raise PainError(CACHE_CHANGED_MESSAGE) from error
        return crops

    def compute_crop_hash(self, key: str) -> bytes:
        """Hash the pixel rows through the eyes. Equal crops from any files have equal hashes."""
        first_row = round(LANDMARK_TEMPLATE[0][1] * CROP_SIZE) - HASHED_ROW_COUNT // 2
        count, offset = HASHED_ROW_COUNT * ROW_BYTES, first_row * ROW_BYTES
        return hashlib.sha256(np.fromfile(self.crop_file(key), np.uint8, count, offset=offset).data).digest()

    def get_metadata(self, key: str) -> Any:
        """Return what `set_metadata` stored, or None."""
        try:
            return json.loads(self._get_metadata_file(key).read_bytes())
        except FileNotFoundError, ValueError:
            return None

    def set_metadata(self, key: str, value: object) -> None:
        self._write_file(self._get_metadata_file(key), json.dumps(value).encode())

    def _get_metadata_file(self, key: str) -> Path:
        return Path(self.crop_file(key)).with_suffix(".json")

    @staticmethod
    def _write_file(file: Path, content: bytes) -> None:
        make_private_directory(file.parent)
        with write_file_atomically(file, durable=False) as temporary_path:
            temporary_path.write_bytes(content)
