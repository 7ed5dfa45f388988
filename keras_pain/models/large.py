"""The large model on LiteRT: base network, encoder and head. Nothing here imports TensorFlow."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keras_pain.models.crop_scorer import Crops, CropScorer
from keras_pain.models.encoder_config import EncoderConfig
from keras_pain.models.encoder_runner import EncoderRunner
from keras_pain.utils.errors import ModelError
from keras_pain.utils.litert_runner import LiteRTRunner


class LargeScorer:
    """Maps aligned crops to model outputs like a `CropScorer`, from any number of threads.

    Args:
        base: The network whose outputs the head corrects.
        head_path: A LiteRT file of a model from `build_head`.
        config: The encoder that the head was trained on.
    """

    def __init__(self, base: CropScorer, head_path: Path, config: EncoderConfig) -> None:
        self.base, self.spec = base, base.spec
        self._embedding_width = config.width
        try:
            self._head = LiteRTRunner(head_path)
            self.apply_head(
                np.zeros((1, config.width), np.float32), np.zeros((1, self.spec.width), np.float32)
            )
        except (FileNotFoundError, KeyError, ValueError, RuntimeError) as error:
            raise ModelError(
                f"{head_path}: missing, or not a head for this model's network and encoder"
            ) from error
        self.encoder = EncoderRunner(config)

    def __call__(self, crops: Crops) -> NDArray[np.float32]:
        """Return the outputs `[N, spec.width]` of N crops `[192, 192, 3]`."""
        return self.apply_head(**self.compute_head_inputs(crops))

    def compute_head_inputs(self, crops: Crops) -> dict[str, NDArray[np.float32]]:
        """Return the `embedding` `[N, D]` and the `base_outputs` `[N, spec.width]` of N crops."""
        embeddings = np.array([self.encoder.embed(crop) for crop in crops], np.float32)
        return {"embedding": embeddings.reshape(-1, self._embedding_width), "base_outputs": self.base(crops)}

    def apply_head(
        self, embedding: NDArray[np.float32], base_outputs: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return the outputs `[N, spec.width]` for the result of `compute_head_inputs`."""
        outputs = np.empty_like(base_outputs)
        for index in range(len(outputs)):
            outputs[index] = self._head.run(
                embedding=embedding[None, index], base_outputs=base_outputs[None, index]
            )
        return outputs
