"""A stored network on LiteRT. Nothing here imports TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keras_pain.faces.template import CROP_SHAPE
from keras_pain.models.migration import FORMAT_2_SPECS
from keras_pain.scoring.outputs import OutputSpec
from keras_pain.utils.errors import ModelError
from keras_pain.utils.litert_runner import LiteRTRunner

type Crops = Sequence[NDArray[np.uint8]] | NDArray[np.uint8]


class CropScorer:
    """Maps aligned crops to model outputs, from any number of threads.

    Args:
        path: A LiteRT file from `conversion.convert_network`.
        spec: The outputs that the file must have. None for format 2, where they are derived from the file.
    """

    def __init__(self, path: Path, spec: OutputSpec | None) -> None:
        self._runner = LiteRTRunner(path)
        specs = {spec.width: spec} if spec else FORMAT_2_SPECS
        try:
            _, self._stored_width = self._runner.run(crops=np.zeros((1, *CROP_SHAPE))).shape
            self.spec = specs[self._stored_width]
        except (KeyError, ValueError, RuntimeError) as error:
            raise ModelError(f"{path}: not the keras-pain network that its run.json describes") from error

    def __call__(self, crops: Crops) -> NDArray[np.float32]:
        """Return the outputs `[N, spec.width]` of N crops `[192, 192, 3]`."""
        outputs = np.zeros((len(crops), self.spec.width), np.float32)
        for index, crop in enumerate(crops):
            outputs[index, : self._stored_width] = self._runner.run(crops=crop[None])
        return outputs
