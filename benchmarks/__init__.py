import tpt_fast  # noqa: F401  # before any benchmark imports ONNX Runtime, whose telemetry it turns off
