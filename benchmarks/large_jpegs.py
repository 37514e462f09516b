"""What decoding a large JPEG at a reduced scale changes, into benchmarks/results/large-jpegs.json.

TPT_FAST_DATA=... python -m benchmarks.large_jpegs
"""

import io

import numpy as np
from PIL import Image

from benchmarks.data import load_set, save_report
from benchmarks.weather import as_a_camera_saves
from tpt_fast import Classifier
from tpt_fast.vision.decode import decode

SETS = "flowers102", "imagenet"
PICTURES = 50
PIXELS = 12_000_000


def main() -> None:
    outcomes = []
    for name in SETS:
        labels, samples = load_set(name)
        classifier = Classifier(labels)
        for seed, sample in enumerate(samples[:PICTURES]):
            photo = Image.open(sample.path)
            scale = (PIXELS / photo.width / photo.height) ** 0.5
            as_a_camera_saves(photo, (int(scale * photo.width), int(scale * photo.height)), data := io.BytesIO(), seed)
            reduced, whole = classifier.classify(data.getvalue()), classifier.classify(decode(data.getvalue()))
            right = reduced.label == sample.label, whole.label == sample.label
            outcomes.append((reduced.index != whole.index, *right, np.abs(reduced.scores - whole.scores).max()))
    means = 100 * np.mean(outcomes, axis=0)
    report = dict(zip(("changed", "top1_reduced", "top1_whole", "largest_score_change"), means.tolist(), strict=True))
    print(report)
    save_report("large-jpegs", {"pictures": len(outcomes), **report})


if __name__ == "__main__":
    main()
