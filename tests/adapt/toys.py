"""Networks small enough to train in a test, whose right answers are known."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from tpt_fast.adapt import Candidates, Detector, ImageClassifier, Segmenter, Training


def tinted(count, seed, classes=3):
    """Pictures whose class is their brightest channel, under a red light that misleads `Colours` on many."""
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % classes
    colours = 60 + 70 * np.eye(3)[truth] + [60, 0, 0] + rng.normal(0, 9, (count, 3))
    return [np.full((12, 16, 3), colour.clip(0, 255), np.uint8) for colour in colours], truth


def by_channel(layer, weight):
    with torch.no_grad():
        layer.weight.copy_(weight * torch.eye(3).view_as(layer.weight))
        layer.bias.zero_()
    return layer


class Toy:
    size, mean, std = 16, (0.5,) * 3, (0.25,) * 3


class Colours(Toy, ImageClassifier):
    defaults = Training(passes=6, views=2, batch=20, minibatch=8, lr=0.1, average=0.5, neighbours=12)

    def __init__(self):
        super().__init__()
        self.head = by_channel(nn.Linear(3, 3), 4)

    def stem(self, pixels):
        return pixels.mean((2, 3))

    def forward(self, features):
        return features, self.head(features)

    @torch.no_grad()
    def accuracy(self, pictures, truth):
        return np.mean(np.equal([int(self.verdicts(self.inputs_of(each)[0])[1]) for each in pictures], truth))


class Patches(Toy, Segmenter):
    size = 32
    defaults = Training(passes=6, views=4, batch=4, minibatch=4, lr=0.1, average=0.5, neighbours=12)

    def __init__(self):
        super().__init__()
        self.head = by_channel(nn.Conv2d(3, 3, 1), 4)

    def forward(self, pixels):
        return F.avg_pool2d(pixels, 4), self.head(F.avg_pool2d(pixels, 2))


class Blobs(Toy, Detector):
    """It boxes the red pixels on one scale and the green ones on another, whose features are wider."""

    size = 64
    defaults = Training(passes=1, views=6, batch=2, minibatch=4, neighbours=4, balance="none")

    def __init__(self):
        super().__init__()
        self.head, self.taught = by_channel(nn.Linear(3, 3), 6), []

    def forward(self, pixels):
        scales = []
        for channel in (0, 1):
            boxes = torch.stack([extent(view[channel] > 0) for view in pixels])[:, None]
            features = torch.eye(3)[channel].expand(len(pixels), 1, 3)
            scales.append(Candidates(boxes, self.head(features).softmax(-1), features.repeat(1, 1, channel + 1)))
        return scales

    def loss(self, inputs, targets):
        self.taught += zip(inputs, targets, strict=True)
        return self.head.bias.square().sum()


def extent(mask):
    cells = mask.nonzero().flip(1)
    return torch.cat([cells.amin(0), cells.amax(0) + 1]) / len(mask)
