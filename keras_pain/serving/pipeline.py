"""Encoded images to their faces' outputs, in the graph. No image can fail or change another's result."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import tensorflow as tf

from keras_pain.faces.detector import MIN_REDUCED_FACE_SIZE
from keras_pain.faces.template import CROP_SIZE
from keras_pain.faces.tensorflow_backend import GraphFaceDetector
from keras_pain.inference.prediction import NO_VALUE
from keras_pain.scoring.status import MAX_FACES, compute_statuses
from keras_pain.serving import decoding
from keras_pain.serving.headers import read_header, read_orientation
from keras_pain.serving.protocol import FACE_SLOTS

# These two bound memory, however many images and faces a batch holds.
PARALLEL_IMAGES, NETWORK_BATCH_SIZE = 2, 32

ENCODED_SPEC = tf.TensorSpec((None,), tf.string)
CROPS_SPEC = tf.TensorSpec((None, CROP_SIZE, CROP_SIZE, 3), tf.uint8)


class ImageDetections(NamedTuple):
    """One image's faces: all are counted, and those that get a slot are cropped."""

    error: tf.Tensor  # Why the image is unreadable, or "".
    face_count: tf.Tensor
    boxes: tf.Tensor
    statuses: tf.Tensor
    crops: tf.Tensor


DETECTION_SPECS = ImageDetections(
    tf.TensorSpec((), tf.string),
    tf.TensorSpec((), tf.int32),
    tf.TensorSpec((None, 4)),
    tf.TensorSpec((None,), tf.int32),
    CROPS_SPEC,
)


class BatchOutput(NamedTuple):
    """B images with F slots each. An empty slot holds -1."""

    errors: tf.Tensor  # [B]
    face_counts: tf.Tensor  # [B]
    boxes: tf.Tensor  # [B, F, 4]
    statuses: tf.Tensor  # [B, F] indices into `STATUSES`
    outputs: tf.Tensor  # [B, F, columns]


class ServingPipeline(tf.Module):
    """Its functions are traced and stored once, and shared by the signatures."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__()
        self.detector = GraphFaceDetector()
        # Only the variables are tracked: saving Keras's own objects is slow and adds nothing.
        self.network_variables = [variable.value for variable in network.variables]
        self._network: Callable[[tf.Tensor], tf.Tensor] = lambda crops: network(
            tf.cast(crops, tf.float32), training=False
        )
        self.spec = network.output_spec

    @tf.function(input_signature=[ENCODED_SPEC], autograph=False)
    def predict_images(self, images: tf.Tensor) -> BatchOutput:
        def step(index: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, list[tf.TensorArray]]:
            detections = self._detect_faces(images[index])
            return index + 1, [
                array.write(index, part) for array, part in zip(arrays, detections, strict=True)
            ]

        size = tf.size(images)
        empty = [
            tf.TensorArray(part.dtype, size, element_shape=part.shape, infer_shape=False)
            for part in DETECTION_SPECS
        ]
        _, arrays = tf.while_loop(
            lambda index, _: index < size, step, (0, empty), parallel_iterations=PARALLEL_IMAGES
        )
        errors, face_counts = (array.stack() for array in arrays[:2])
        boxes, crop_statuses, crops = (array.concat() for array in arrays[2:])  # All faces in a row.
        outputs = self.run_network(crops)
        statuses = tf.cast(compute_statuses(outputs, crop_statuses, self.spec, keras.ops), tf.int32)

        used_slot_counts = _count_slots_used(face_counts)[:, None]
        slots = tf.range(FACE_SLOTS)
        ordinals = tf.where(
            slots < used_slot_counts, tf.cumsum(used_slot_counts, exclusive=True) + slots + 1, 0
        )  # [B, F]

        def gather_into_slots(values: tf.Tensor) -> tf.Tensor:
            margins = [(1, 0)] + [(0, 0)] * (values.shape.rank - 1)
            return tf.gather(tf.pad(values, margins, constant_values=NO_VALUE), ordinals)

        return BatchOutput(
            errors,
            face_counts,
            gather_into_slots(boxes),
            gather_into_slots(statuses),
            gather_into_slots(outputs),
        )

    @tf.function(input_signature=[CROPS_SPEC], autograph=False)
    def run_network(self, crops: tf.Tensor) -> tf.Tensor:
        def step(outputs: tf.Tensor) -> list[tf.Tensor]:
            done = tf.shape(outputs)[0]
            return [tf.concat([outputs, self._network(crops[done : done + NETWORK_BATCH_SIZE])], axis=0)]

        return tf.while_loop(
            lambda outputs: tf.shape(outputs)[0] < tf.shape(crops)[0],
            step,
            [tf.zeros((0, self.spec.width))],
            [tf.TensorShape((None, self.spec.width))],
        )[0]

    def _detect_faces(self, encoded: tf.Tensor) -> ImageDetections:
        """As locally, a large JPEG is decoded at full size only if its faces need that."""
        header = read_header(encoded)
        header_error = decoding.validate_header(encoded, header)
        orientation = read_orientation(encoded)
        finished = -1

        def detect(pixels: tf.Tensor, scale_index: tf.Tensor) -> tuple[tf.Tensor, ImageDetections]:
            scale = 2 ** tf.cast(scale_index, tf.float32)
            faces = self.detector.detect_faces(decoding.apply_exif_orientation(pixels, orientation), scale)
            count = tf.size(faces.statuses)
            is_sharp = (count > 0) & tf.reduce_all(
                tf.reduce_max(faces.boxes[:, 2:], axis=1) >= MIN_REDUCED_FACE_SIZE
            )
            kept = _count_slots_used(count)
            boxes = faces.boxes[:kept] * scale
            detections = ImageDetections(
                tf.constant(""), count, boxes, faces.statuses[:kept], faces.crops[:kept]
            )
            return tf.where(is_sharp | (scale_index == 0), finished, 0), detections

        def decode_and_detect(
            scale_index: tf.Tensor, _: ImageDetections
        ) -> tuple[tf.Tensor, ImageDetections]:
            pixels = decoding.decode_image(encoded, header, scale_index)
            return tf.cond(
                tf.size(pixels) > 0,
                lambda: detect(pixels, scale_index),
                lambda: (
                    tf.constant(finished),
                    _make_unreadable_result(tf.constant(decoding.CORRUPT_MESSAGE)),
                ),
            )

        first = tf.where(header_error == "", decoding.select_jpeg_scale(header), finished)
        return tf.while_loop(
            lambda scale_index, _: scale_index != finished,
            decode_and_detect,
            (first, _make_unreadable_result(header_error)),
            (tf.TensorShape(()), ImageDetections(*(part.shape for part in DETECTION_SPECS))),
        )[1]


def _make_unreadable_result(error: tf.Tensor) -> ImageDetections:
    return ImageDetections(
        error, tf.constant(0), *(tf.zeros((0, *part.shape[1:]), part.dtype) for part in DETECTION_SPECS[2:])
    )


def _count_slots_used(face_counts: tf.Tensor) -> tf.Tensor:
    return tf.where(face_counts > MAX_FACES, 0, tf.minimum(face_counts, FACE_SLOTS))
