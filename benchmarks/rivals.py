"""Plain zero-shot SigLIP2 on the runtimes that a user might pick, from a file to an answer."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from PIL import Image

from tpt_fast.models.original import load_original
from tpt_fast.models.source import ModelSource
from tpt_fast.runtime import cpu
from tpt_fast.runtime.linear import QuickLinear
from tpt_fast.storage import cache

MODEL, SIZE, BATCH = "ViT-B-16-SigLIP2", 224, 4

Tower = Callable[[np.ndarray], np.ndarray]


class Rival:
    """`many` may be another form of the tower, such as one that is compiled for throughput."""

    def __init__(self, one: Tower, many: Callable[[Iterator[np.ndarray]], list[np.ndarray]] | None = None) -> None:
        self._one, self._many = one, many or functools.partial(_in_batches, one)

    def alone(self, paths: Sequence[str], text: np.ndarray) -> list[int]:
        return [int((text @ self._one(preprocess(path))[0]).argmax()) for path in paths]

    def batched(self, paths: Sequence[str], text: np.ndarray) -> list[int]:
        with ThreadPoolExecutor(1) as decoder:
            return (np.concatenate(self._many(decoder.map(preprocess, paths))) @ text.T).argmax(1).tolist()


def preprocess(path: str) -> np.ndarray:
    pixels = np.asarray(Image.open(path).convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC), np.float32)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None] / 127.5 - 1)


def rivals() -> dict[str, Rival]:
    visual = load_original(ModelSource.parse(MODEL)).visual
    graphs = cache.entry("benchmarks/rival", functools.partial(_export, visual))
    precision, openvino = _openvino(graphs / "fp32.onnx")
    return {
        f"OpenVINO {precision}": openvino,
        "ONNX Runtime fp32": _onnxruntime(graphs / "fp32.onnx"),
        "ONNX Runtime int8": _onnxruntime(graphs / "int8.onnx"),
        f"PyTorch {'bf16' if cpu.has_bf16() else 'fp32'}": _pytorch(visual),
    }


def _in_batches(tower: Tower, pictures: Iterator[np.ndarray]) -> list[np.ndarray]:
    return [tower(np.concatenate(batch)) for batch in iter(lambda: list(islice(pictures, BATCH)), [])]


def _export(visual: Any, folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    sizes = ({0: torch.export.Dim("batch")},)
    program = torch.onnx.export(visual, (torch.zeros(2, 3, SIZE, SIZE),), input_names=["x"], dynamic_shapes=sizes)
    assert program is not None
    program.save(folder / "fp32.onnx")
    model = program.model_proto
    del model.graph.value_info[:]  # the quantiser infers shapes anew, and trips over the exporter's
    quantize_dynamic(model, folder / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)


def _openvino(graph: Path) -> tuple[str, Rival]:
    # Importing it would also import its converter, which sends a usage event. Its runtime reads ONNX by itself.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape([1, 3, SIZE, SIZE])
    soonest, most = (core.compile_model(model, "CPU", {"PERFORMANCE_HINT": hint}) for hint in ("LATENCY", "THROUGHPUT"))
    queue = openvino.AsyncInferQueue(most)

    def many(pictures: Iterator[np.ndarray]) -> list[np.ndarray]:
        results: dict[int, np.ndarray] = {}
        queue.set_callback(lambda request, place: results.update({place: request.get_output_tensor().data.copy()}))
        for place, pixels in enumerate(pictures):
            queue.start_async([pixels], place)
        queue.wait_all()
        return [results[place] for place in sorted(results)]

    return soonest.get_property("INFERENCE_PRECISION_HINT").get_type_name(), Rival(lambda x: soonest(x)[0], many)


def _onnxruntime(graph: Path) -> Rival:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu.usable_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow whoever is timed next
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return Rival(lambda pixels: session.run(None, {"x": pixels})[0])


def _pytorch(visual: Any) -> Rival:
    dtype = torch.bfloat16 if cpu.has_bf16() else torch.float32
    visual = visual.to(dtype)

    def tower(pixels: np.ndarray) -> np.ndarray:
        with torch.no_grad(), nullcontext() if cpu.has_bf16() else QuickLinear():
            return visual(torch.from_numpy(pixels).to(dtype)).float().numpy()

    return Rival(tower)
