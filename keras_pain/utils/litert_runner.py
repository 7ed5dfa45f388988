"""Run a LiteRT file from any number of threads, without TensorFlow."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from keras_pain.utils.errors import ModelError
from keras_pain.utils.tensorflow_setup import suppress_native_stderr


class LiteRTRunner:
    """A LiteRT file with one signature, which has one float output.

    Each concurrent call takes a single-threaded interpreter from a pool: these networks are too small to
    split across cores. Inputs of very different sizes have separate pools, because resizing is slow.
    """

    def __init__(self, path: Path) -> None:
        self._content = path.read_bytes()
        self._pools: defaultdict[int, list[_Session]] = defaultdict(list)
        try:
            with suppress_native_stderr():  # The first interpreter of a process announces itself.
                session = _Session(self._content)
        except (ValueError, RuntimeError) as error:
            raise ModelError(f"{path}: damaged, or not a LiteRT file") from error
        self._get_pool(sum(map(np.prod, session.shapes.values()))).append(session)

    def run(self, **inputs: NDArray[np.generic]) -> NDArray[np.float32]:
        """Return the output for `inputs`, which are cast to the dtypes of the file."""
        pool = self._get_pool(sum(values.size for values in inputs.values()))
        try:
            session = pool.pop()
        except IndexError:
            session = _Session(self._content)
        output = session.run(inputs)
        pool.append(session)
        return output

    def _get_pool(self, value_count: int) -> list[_Session]:
        return self._pools[int(value_count).bit_length() // 2]


class _Session:
    """An interpreter. Its own signature runner would resize, allocate and copy once more in each call."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        signature = self._interpreter.get_signature_runner()
        inputs, (output,) = signature.get_input_details(), signature.get_output_details().values()
        self.shapes = {name: tuple(details["shape"].tolist()) for name, details in inputs.items()}
        self._input_indices = {name: details["index"] for name, details in inputs.items()}
        self._output_index = output["index"]

    def run(self, inputs: dict[str, NDArray[np.generic]]) -> NDArray[np.float32]:
        shapes = {name: values.shape for name, values in inputs.items()}
        if shapes != self.shapes:
            for name, index in self._input_indices.items():
                self._interpreter.resize_tensor_input(index, shapes[name])
            self._interpreter.allocate_tensors()
            self.shapes = shapes
        for name, values in inputs.items():
            self._interpreter.tensor(self._input_indices[name])()[...] = values
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output_index)
