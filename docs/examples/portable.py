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
        image = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
    (scores,) = session.run(["scores"], {"image": image})
    print(f"{labels[scores.argmax()]}\t{scores.max():.3f}\t{path}")
