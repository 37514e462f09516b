import functools

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from tpt_fast.portable.framing import framing_graph
from tpt_fast.portable.tracing import Nodes, Number
from tpt_fast.vision.crops import Framing, clean_view
from tpt_fast_kernels.views_torch import render_views

MEAN, STD = [0.48, 0.46, 0.41], [0.27, 0.26, 0.28]
SIDES = st.integers(1, 40) | st.integers(1, 300)


def session_of(graph):
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])


@functools.cache
def framer(framing):
    return session_of(framing_graph(framing, MEAN, STD))


@pytest.mark.parametrize("bicubic", [True, False])
@pytest.mark.parametrize("fit", ["whole", "crop", "pad", "squash"])
@given(height=SIDES, width=SIDES)
@example(height=24, width=24)  # the largest that is small
@example(height=25, width=24)
@example(height=56, width=56)
@example(height=56, width=90)
@example(height=1, width=20_000)
@example(height=900, width=1100)
def test_a_picture_of_any_size_is_framed_as_the_library_frames_it(fit, bicubic, height, width):
    framing, expected = Framing(56, fit, 0, bicubic), torch.empty(1, 3, 56, 56)
    picture = np.random.default_rng(0).integers(48, 208, (height, width, 3), np.uint8)  # no overshoot is clipped
    cuts = [(torch.from_numpy(picture), [clean_view(height, width, framing).crop])]
    render_views(cuts, 255 * np.array(MEAN), 255 * np.array(STD), expected)
    (found,) = framer(framing).run(None, {"image": picture})
    levels = np.abs(found - expected.numpy()) * 255 * np.array(STD)[:, None, None]
    assert levels.max() < 2.01  # each of the two passes rounds


def rule(x):
    if x == 3 or (x > 10 and x != 12):
        return 1, round(x / 2)
    return max(2, min(x, 7)), (5 - 3 * x) // 4


def test_tracing_follows_every_branch_and_rounds_as_python_does():
    nodes = Nodes()
    results = nodes.trace(lambda: rule(Number(nodes, "x")))
    x, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, [1]) for name in ("x", *map(nodes.name_of, results))
    )
    session = session_of(helper.make_graph(nodes.written, "rule", [x], outputs))
    for value in range(-3, 18):
        assert np.concatenate(session.run(None, {"x": np.array([value], float)})).tolist() == list(rule(value))
