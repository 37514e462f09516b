"""Adapting a network's weights to unlabelled pictures, by IST (Ma, 2024). The runtime never imports this."""

from tpt_fast.adapt.classification import ImageClassifier, TorchClassifier
from tpt_fast.adapt.clip import ClipClassifier, ClipSegmenter
from tpt_fast.adapt.deeplab import DeepLab
from tpt_fast.adapt.detection import Candidates, Detector, Objects
from tpt_fast.adapt.detr import Detr
from tpt_fast.adapt.run import Report, adapt
from tpt_fast.adapt.segmentation import Segmenter
from tpt_fast.adapt.training import Training

__all__ = [
    "Candidates",
    "ClipClassifier",
    "ClipSegmenter",
    "DeepLab",
    "Detector",
    "Detr",
    "ImageClassifier",
    "Objects",
    "Report",
    "Segmenter",
    "TorchClassifier",
    "Training",
    "adapt",
]
