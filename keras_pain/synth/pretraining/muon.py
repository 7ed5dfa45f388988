"""The optimiser of pretraining."""

import keras
from keras import ops

from keras_pain.training.optimizers import is_attention_weight
from keras_pain.utils.arrays import Array

MIN_MATRIX_WIDTH = 32  # Smaller matrices, such as depthwise kernels and the heads, are left to Adam.
# The attention's 30 weights must grow to about 1 before its sigmoid leaves the linear range.
ATTENTION_RATE_MULTIPLIER = 10
# With these the iteration takes every singular value to about 1 in five steps (Jordan et al., 2024).
LINEAR, CUBIC, QUINTIC, ITERATIONS = 3.4445, -4.775, 2.0315, 5


class ConvolutionMuon(keras.optimizers.AdamW):
    """Muon: momentum, made orthogonal, so that a kernel learns as fast in its faint directions as its strong.

    Keras has it for dense layers only. Steps are scaled to Adam's size, so one learning rate serves both.
    """

    def update_step(self, gradient: Array, variable: keras.Variable, learning_rate: Array) -> None:
        if len(variable.shape) < 2 or variable.shape[-1] < MIN_MATRIX_WIDTH:
            multiplier = ATTENTION_RATE_MULTIPLIER if is_attention_weight(self, variable) else 1
            super().update_step(gradient, variable, learning_rate * multiplier)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        self.assign(momentum, self.beta_1 * momentum + gradient)
        matrix = ops.reshape(gradient + self.beta_1 * momentum, (-1, variable.shape[-1]))
        step_size = 0.2 * max(matrix.shape) ** 0.5 * learning_rate
        self.assign_sub(variable, ops.reshape(orthogonalize_matrix(matrix), variable.shape) * step_size)


def orthogonalize_matrix(matrix: Array) -> Array:
    """Return the matrix with all its singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(orthogonalize_matrix(ops.transpose(matrix)))
    matrix = matrix / (ops.norm(matrix) + 1e-12)
    for _ in range(ITERATIONS):
        gram = ops.transpose(matrix) @ matrix
        matrix = LINEAR * matrix + matrix @ (CUBIC * gram + QUINTIC * gram @ gram)
    return matrix
