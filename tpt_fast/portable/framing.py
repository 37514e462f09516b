"""The graph in front of the tower: a picture of any size becomes view 0."""

from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper

from tpt_fast.portable.tracing import Nodes, Number
from tpt_fast.vision.crops import Framing, clean_view


def framing_graph(framing: Framing, mean: list[float], std: list[float]) -> GraphProto:
    """From `image`, uint8 [H, W, 3], to `view`, [1, 3, S, S]. It renders `clean_view` as `render_views` does."""
    nodes, size = Nodes(), framing.size
    add, rows_and_columns = nodes.add, np.array([1, 2])

    def whole_numbers(*numbers: Number | int) -> str:
        return add("Cast", add("Concat", *numbers, axis=0), to=TensorProto.INT64)

    sides: list[Any] = [
        Number(nodes, add("Cast", add("Shape", "image", start=axis, end=axis + 1), to=TensorProto.DOUBLE))
        for axis in (0, 1)
    ]
    crop = nodes.trace(lambda: clean_view.__wrapped__(sides[0], sides[1], framing).crop[:8])
    top, left, height, width, rows, columns, square_top, square_left = crop

    batch = add("Unsqueeze", "image", np.array([0]))
    window = add("Slice", batch, whole_numbers(top, left), whole_numbers(top + height, left + width), rows_and_columns)
    scaled = add(  # with these attributes it is Pillow's filter, and on bytes it needs no float copy of a large photo
        "Resize",
        window,
        "",
        "",
        whole_numbers(1, rows, columns, 3),
        mode="cubic" if framing.bicubic else "linear",
        antialias=1,
        cubic_coeff_a=-0.5,
        exclude_outside=1,
    )
    shift, scale = (255 * np.array([mean, std])).astype(np.float32)
    normalised = add("Div", add("Sub", add("Cast", scaled, to=TensorProto.FLOAT), shift), scale)
    margins = whole_numbers(0 - square_top, 0 - square_left, size + square_top - rows, size + square_left - columns)
    square = add("Pad", normalised, margins, "", rows_and_columns)  # a negative margin cuts
    return helper.make_graph(
        [*nodes.written, helper.make_node("Transpose", [square], ["view"], perm=[0, 3, 1, 2])],
        "framing",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["height", "width", 3])],
        [helper.make_tensor_value_info("view", TensorProto.FLOAT, [1, 3, size, size])],
    )
