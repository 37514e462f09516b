import csv
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support import LABELS, write_video
from tpt_fast import Classifier


def test_reject_and_tags_in_each_format(command, photos):
    Path("labels.txt").write_text("cat\nrocket")
    call = "classify", photos["cat"], photos["coffee"], "--reject", "--tags", "--format"
    rows = list(csv.DictReader(io.StringIO(command(*call, "csv").stdout)))
    assert [(row["label"], row["tags"]) for row in rows] == [("cat", '["cat"]'), ("", "[]")]
    header, cat, coffee = (line.split() for line in command(*call, "table").stdout.splitlines())
    assert (header[-1], cat[-1], coffee[1]) == ("tags", "cat", "(none")


def test_a_watch_with_one_label_says_when_it_comes_and_goes(command, photos):
    cat, coffee = (np.asarray(Image.open(photos[name]).resize((320, 180))) for name in ("cat", "coffee"))
    write_video("clip.mp4", [coffee] * 4 + [cat] * 4, rate=4)
    Path("labels.txt").write_text("cat")
    rows = map(json.loads, command("watch", "clip.mp4", "--format", "jsonl").stdout.splitlines())
    assert [row["label"] for row in rows] == [None, "cat"]


def test_the_default_method_takes_lessons_from_a_state(command, photos):
    stream = Classifier(LABELS, "ViT-B-32", device="cpu").stream()
    stream.teach(photos["cat"], "dog")
    stream.save("state")
    for _ in range(2):
        result = command("classify", photos["cat"], "--state", "state", "--format", "jsonl")
        assert json.loads(result.stdout)["label"] == "dog"
