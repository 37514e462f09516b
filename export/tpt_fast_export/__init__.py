"""Turns an open_clip image tower into a verified ONNX graph."""
