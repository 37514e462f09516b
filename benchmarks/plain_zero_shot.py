"""Zero-shot CLIP as open_clip's own examples write it: the baseline for start-up.

python benchmarks/plain_zero_shot.py PICTURE LABELS
"""

import sys
from pathlib import Path

import open_clip
import torch
from PIL import Image

if __name__ == "__main__":
    labels = Path(sys.argv[2]).read_text().splitlines()
    model, _, preprocess = open_clip.create_model_and_transforms("ViT-B-16-quickgelu", pretrained="openai")
    tokens = open_clip.get_tokenizer("ViT-B-16-quickgelu")([f"a photo of a {label}." for label in labels])
    with torch.no_grad():
        image = model.eval().encode_image(preprocess(Image.open(sys.argv[1]))[None], normalize=True)
        print(labels[int((image @ model.encode_text(tokens, normalize=True).T).argmax())])
