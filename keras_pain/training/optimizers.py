"""The optimizers that the `optimiser` option names."""

import keras
import tensorflow as tf
from keras import ops

from keras_pain.training.config import TrainingConfig

WARMUP_FRACTION = 0.1
FINAL_RATE_FRACTION = 0.05
# Adam moves every weight by about the learning rate per step. That suits convolutions, whose weights are near
# 0.03, but the attention's 30 weights must change by 1 or more before its sigmoid selects anything.
ATTENTION_RATE_MULTIPLIER = 50


class WarmupCosineAdam(keras.optimizers.Adam):
    """Adam with linear warm-up and cosine decay, and a higher rate for the channel attention.

    The schedule multiplies `learning_rate`, which stays a variable that callbacks such as
    `ReduceLROnPlateau` can set.

    Args:
        learning_rate: The peak learning rate.
        step_count: The number of steps in the whole run.
    """

    def __init__(self, learning_rate: float, step_count: int) -> None:
        super().__init__(learning_rate)
        self.warmup_steps = max(1, round(step_count * WARMUP_FRACTION))
        # Without its own warm-up, whose `cond` would be traced once for each variable.
        self.decay = keras.optimizers.schedules.CosineDecay(
            1.0, max(1, step_count - self.warmup_steps), alpha=FINAL_RATE_FRACTION
        )

    def update_step(self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor) -> None:
        step = ops.cast(self.iterations, "float32")
        factor = ops.minimum((step + 1) / self.warmup_steps, self.decay(ops.relu(step - self.warmup_steps)))
        multiplier = ATTENTION_RATE_MULTIPLIER if is_attention_weight(self, variable) else 1
        super().update_step(gradient, variable, learning_rate * factor * multiplier)


def is_attention_weight(optimizer: keras.Optimizer, variable: keras.Variable) -> bool:
    """Whether the `variable` that `optimizer.update_step` received belongs to the layer "attention"."""
    path = optimizer._trainable_variables[optimizer._get_variable_index(variable)].path
    return path.split("/")[-2:-1] == ["attention"]


def build_optimizer(config: TrainingConfig, step_count: int) -> keras.Optimizer:
    """Build the optimizer for a run of `step_count` steps in total."""
    if config.optimiser == "sgd":
        return keras.optimizers.SGD(config.learning_rate, momentum=0.9)
    return WarmupCosineAdam(config.learning_rate, step_count)
