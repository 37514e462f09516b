"""The framing, the prepared tower and the head as one model."""

from collections.abc import Mapping

import onnx
from onnx import GraphProto, compose, helper

from tpt_fast import __version__
from tpt_fast.errors import BundleError
from tpt_fast.models.store import graph_part
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.portable.framing import framing_graph
from tpt_fast.portable.head import head_graph


def whole_model(predictor: Predictor, engine: Engine, metadata: Mapping[str, str]) -> bytes:
    """`engine` gives the tower, and `predictor` the rest."""
    path, manifest = engine.files.image_graph(graph_part(engine.device.precision)), engine.files.manifest
    tower = onnx.load(path, load_external_data=False)  # joining copies the graphs, so the weights come last
    opset = next(each.version for each in tower.opset_import if not each.domain)
    front = framing_graph(predictor.framing, manifest.mean, manifest.std)
    head = head_graph(predictor.label_set, predictor.method, opset)

    size = head.ByteSize() + sum(each.stat().st_size for each in path.parent.iterdir())
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise BundleError(f"one ONNX file holds 2 GB at most, and this would take {size / 1e9:.1f}: export a bundle")

    seeing = compose.merge_graphs(front, _apart(tower.graph, "tower/"), [("view", "pixels")])
    graph = compose.merge_graphs(seeing, _apart(head, "head/"), [("features", "encoded")], name="tpt-fast")
    graph.ClearField("doc_string")
    model = helper.make_model(
        graph,
        ir_version=tower.ir_version,
        opset_imports=tower.opset_import,
        producer_name="tpt-fast",
        producer_version=__version__,
    )
    helper.set_model_props(model, dict(metadata))
    onnx.load_external_data_for_model(model, str(path.parent))
    return model.SerializeToString()


def _apart(graph: GraphProto, prefix: str) -> GraphProto:
    """The exporter gives the same inner names to every graph."""
    return compose.add_prefix_graph(graph, prefix, rename_inputs=False, rename_outputs=False)
