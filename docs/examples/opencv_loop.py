"""Your own OpenCV loop: python opencv_loop.py VIDEO LABELS [MODEL]"""

import sys
from collections.abc import Iterator

import cv2

from tpt_fast import Classifier, read_labels
from tpt_fast.camera import Frame, Watch


def frames(capture: cv2.VideoCapture) -> Iterator[Frame]:
    while (image := capture.read()[1]) is not None:
        yield Frame(image, time=capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, color="bgr")


video, labels, *model = sys.argv[1:]
for event in Watch(Classifier(read_labels(labels), *model), frames(cv2.VideoCapture(video))):
    print(f"{event.time:.1f} s: {event.previous} -> {event.label}")
