"""The resolutions at which the detector network searches an image. `xp` is `numpy` or `keras.ops`."""

from typing import Any, NamedTuple

from keras_pain.faces.geometry import Array

# The detector network finds faces whose eyes are from about 6 to 75 pixels apart in its input.
STANDARD_ZOOM = 1 / 3  # Relative to the source, of which the image may be a reduced copy.
MIN_INPUT_SIDE = 160  # The shorter side is not reduced below this.
# In an input whose shorter side exceeds the first value, a face may be too large: a coarse pass finds it.
MAX_SINGLE_PASS_SIDE, COARSE_PASS_SIDE = 180, 64
MAX_INPUT_PIXELS = 1_000_000  # Bounds time and memory.
MAX_FORCED_FINE_PIXELS = 500_000  # Tracking forces a fine pass at intervals, whatever is in view.
CLOSE_UP_FRACTION = 0.7  # Of the image's shorter side.
SMALL_SIDE = 28.0  # In the input of the standard pass: the eyes are 10 pixels apart.
MIN_VERIFIABLE_SIDE = 48.0  # In a reduced image, a smaller box has too little detail to be rejected.


class SearchPlan(NamedTuple):
    """Three passes of the detector network, in order: standard and coarse (or the reverse), then fine."""

    levels: Array  # [3] the pyramid level that each pass reads
    input_sizes: Array  # [3, 2] the width and height to which that level is resized
    scales: Array  # [3, 4] from a box in the input to one in the image
    pass_count: Array  # 2 if there is no fine pass.
    required_count: Array  # The passes after these run only if there is no face, a small one, or a crowd.
    small_side: Array  # A box with a shorter side is near the limit of the standard pass.
    close_up_side: Array  # A box with a longer side is a close-up.
    candidate_side: Array  # A box with a shorter side is only a candidate, to be verified in the source.


def plan_search(size: Array, scale: Array, fine: bool | None, xp: Any) -> SearchPlan:
    """Plan the search of an image.

    Args:
        size: The image's width and height, as floats.
        scale: Source pixels per pixel of the image: above 1 for a JPEG that was decoded at reduced size.
        fine: Whether to add a pass at a higher resolution, for faces whose eyes are less than about 20 pixels
            apart. With None it is added if there is no other face, a small one, or a crowd.
    """
    shorter_side = xp.min(size)
    limits = MAX_INPUT_PIXELS, MAX_FORCED_FINE_PIXELS if fine else MAX_INPUT_PIXELS
    max_zoom, fine_zoom = (xp.minimum(xp.sqrt(limit / xp.prod(size)), 1.0) for limit in limits)
    zoom = xp.minimum(xp.maximum(MIN_INPUT_SIDE / shorter_side, STANDARD_ZOOM * scale), max_zoom)
    coarse_zoom = xp.minimum(xp.maximum(COARSE_PASS_SIDE / shorter_side, zoom / 6), zoom)
    # If the coarse pass is required it goes first, so that the next one skips the parts of large faces.
    is_large = zoom * shorter_side > MAX_SINGLE_PASS_SIDE
    zooms = xp.stack(
        [xp.where(is_large, coarse_zoom, zoom), xp.where(is_large, zoom, coarse_zoom), fine_zoom]
    )

    levels = xp.floor(-xp.log2(zooms) + 1e-3)
    input_sizes = xp.maximum(xp.round(size * zooms[:, None]), 1.0)
    level_steps = 2 ** levels[:, None]
    scales = xp.maximum(xp.floor(size / level_steps), 1.0) * level_steps / input_sizes
    return SearchPlan(
        levels=levels,
        input_sizes=input_sizes,
        scales=xp.concatenate([scales, scales], axis=1),
        pass_count=xp.where(fine_zoom > 1.3 * zoom, 2 if fine is False else 3, 2),
        required_count=3 if fine else xp.where(is_large, 2, 1),
        small_side=SMALL_SIDE / zoom,
        close_up_side=CLOSE_UP_FRACTION * shorter_side,
        candidate_side=xp.where(scale > 1, MIN_VERIFIABLE_SIDE, 0.0),
    )
