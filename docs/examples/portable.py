"""With only onnxruntime, NumPy and Pillow: python portable.py NAME.onnx PICTURE..."""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to Microsoft

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model, *paths = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])

for path in paths:
    with Image.open(path) as picture:
        picture.draft("RGB", (672, 672))  # a large JPEG is decoded at a fraction of its size
        upright = ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I;16"):  # converting would clip it
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    (scores,) = session.run(["scores"], {"image": np.asarray(upright.convert("RGB"))})
    print(f"{labels[scores.argmax()]}\t{scores.max():.3f}\t{path}")
