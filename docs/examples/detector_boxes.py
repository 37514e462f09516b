"""Name what a detector finds: python detector_boxes.py VIDEO LABELS [MODEL]

The detector here finds movement. Any that gives boxes will do.
"""

import sys

import cv2
import numpy as np

from tpt_fast import Classifier, read_labels
from tpt_fast.camera import Watch
from tpt_fast.vision.regions import Region

background = cv2.createBackgroundSubtractorMOG2(detectShadows=False)


def moving_things(picture: np.ndarray) -> list[Region]:
    outlines, _ = cv2.findContours(background.apply(picture), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.boundingRect(outline) for outline in outlines if cv2.contourArea(outline) > 2000]


video, labels, *model = sys.argv[1:]
for event in Watch(Classifier(read_labels(labels), *model), video, detect=moving_things):
    print(f"{event.time:.1f} s: {event.label} at {event.box}")
