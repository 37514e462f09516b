import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from tests.support import ROOT
from tpt_fast.jobs.records import RecordFile

RUN = "eval", "set", "--method", "fast", "--method", "tpt:views=4,keep=1", "--format", "jsonl"


@pytest.fixture(autouse=True)
def folder(command, photos):
    """The astronaut is filed as a cat, so no method can have more than three of four."""
    for label, place in (("cat", "Cat"), ("astronaut", "Cat"), ("coffee", "coffee"), ("rocket", "rocket/night")):
        Path("set", place).mkdir(parents=True, exist_ok=True)
        shutil.copy(photos[label], Path("set", place))


def summaries(result):
    return {row["method"]: row for row in map(json.loads, result.stdout.splitlines())}


def records():
    return Path("eval-set/records.jsonl").read_text().splitlines()


def test_figures_records_and_charts(command):
    found = summaries(command(*RUN))
    assert list(found) == ["zero-shot", "fast", "tpt:views=4,keep=1"]
    for row in found.values():
        assert (row["images"], row["top1"], row["top5"], row["gain"]) == (4, 75, 100, 0)
        assert row["mean_recall"] == pytest.approx(100 * (0.5 + 1 + 1) / 3)
        assert (row["gain_low"] < 0 < row["gain_high"]) == (row["method"] != "zero-shot")
    assert [row["disagreement"] is None for row in found.values()] == [True, True, False]
    assert len(records()) == 12
    assert json.loads(Path("eval-set/summary.json").read_text()) == list(found.values())
    assert all(Image.open(f"eval-set/{name}.png").width > 500 for name in ("accuracy", "reliability"))
    table = command("eval", "set")
    assert "+0.0 (" in table.stdout
    assert "fast, weakest labels: cat 1/2, mostly astronaut\n" in table.stderr
    assert found["fast"]["thresholds"][0] == {"threshold": 0.5, "answered": 100, "top1": 75}


def test_a_label_s_examples_are_not_scored(command, photos):
    shutil.copy(photos["astronaut"], "copy.png")
    Path("rich.toml").write_text('[cat]\nexamples = "copy.png"\n[coffee]\n[rocket]')
    result = command(*RUN, "--labels", "rich.toml")
    assert summaries(result)["fast"]["images"] == 3
    assert "Left out 1 picture" in result.stderr


def test_the_baseline_has_the_words_alone(command, photos):
    ImageOps.mirror(Image.open(photos["astronaut"])).save("mirrored.png")
    Path("rich.toml").write_text('[cat]\nexamples = "mirrored.png"\n[coffee]\n[rocket]\n[astronaut]')
    found = summaries(command(*RUN[:4], *RUN[6:], "--labels", "rich.toml"))
    assert {name: (row["top1"], row["gain"]) for name, row in found.items()} == {
        "zero-shot": (75, 0),
        "zero-shot+examples": (100, 25),
        "fast": (100, 25),
    }


@pytest.mark.parametrize(
    ("labels", "options", "rejected"),
    [("cat\ncoffee", [], 0), ("cat\ncoffee", ["--reject"], 100), ("cat\ncoffee\nother", [], 100)],
)
def test_rejection_is_scored_on_the_pictures_under_none(command, labels, options, rejected):
    Path("set/rocket").rename("set/none")
    Path("set/Cat/astronaut.png").rename("set/none/astronaut.png")
    Path("labels.txt").write_text(labels)
    row = summaries(command(*RUN[:4], *RUN[6:], *options))["fast"]
    assert [row[key] for key in ("images", "top1", "unfit_images", "kept", "rejected")] == [2, 100, 2, 100, rejected]
    assert row["tags_map"] is None


def test_tags_are_scored_on_pictures_with_several_labels(command, photos):
    both = Image.new("RGB", (900, 300))
    for left, name in ((0, "cat"), (450, "coffee")):
        both.paste(Image.open(photos[name]).resize((450, 300)), (left, 0))
    Path("set/coffee + cat").mkdir()
    both.save("set/coffee + cat/both.png")
    Path("set/Cat/astronaut.png").unlink()
    header, *rows = command("eval", "set", "--method", "together", "--tags").stdout.splitlines()
    assert ("mAP" in header, "rejected" in header, len(rows)) == (True, False, 2)
    for row in json.loads(Path("eval-set/summary.json").read_text()):
        assert (row["top1"], row["tags_map"], row["tags_recall"]) == (100, 100, 100)


def test_together_answers_as_in_classify_and_again_when_another_picture_changes(command):
    run = "eval", "set", "--method", "together", "--format", "jsonl"
    command(*run)
    whole = records()
    rows = map(json.loads, command("classify", *run[1:]).stdout.splitlines())
    scores = {each["source"]: each["score"] for each in map(json.loads, whole) if each["method"] == "together"}
    assert scores == pytest.approx({row["source"]: row["score"] for row in rows}, abs=1e-4)
    Path("eval-set/records.jsonl").write_text("\n".join(whole[:6]) + "\n")
    command(*run)
    assert [json.loads(line)["top"] for line in records()] == [json.loads(line)["top"] for line in whole]
    Path("set/Cat/astronaut.png").unlink()
    command(*run)
    assert [json.loads(line)["method"] for line in records()[8:]] == ["together"] * 3


def test_stored_records_of_format_1_open_whole_and_a_run_goes_on_from_them(command):
    """The released code wrote the file, which is never written again."""
    Path("eval-set").mkdir()
    path = Path(shutil.copy(ROOT / "tests/stored/records-1.jsonl", "eval-set/records.jsonl"))
    stored, opened = list(map(json.loads, records())), RecordFile(path)
    assert [opened[each["key"]] for each in stored] == stored
    assert [each["method"] for each in stored] == ["zero-shot", "tda"] * 4
    for _ in range(2):  # other code made them, so they stay and are not counted
        assert summaries(command(*RUN[:4], *RUN[6:]))["zero-shot"]["images"] == 4
        assert (list(map(json.loads, records()[:8])), len(records())) == (stored, 16)


def test_a_killed_run_goes_on_and_changes_are_noticed(command, photos):
    command(*RUN)
    whole = records()
    Path("eval-set/records.jsonl").write_text("\n".join(whole[:7]) + "\n" + whole[7][:50])
    assert summaries(command(*RUN))["fast"]["top1"] == 75
    assert records()[:7] == whole[:7]
    assert [json.loads(line)["key"] for line in records()[8:]] == [json.loads(line)["key"] for line in whole[7:]]

    shutil.copy(photos["cat"], "set/Cat/astronaut.png")
    assert summaries(command(*RUN))["fast"]["top1"] == 100
    assert len(records()) == 13 + 3
    command(*RUN, "--prompt", "a picture of a {}.")
    assert len(records()) == 16 + 12


def test_halves_are_disjoint_and_complete(command):
    for half in (1, 2):
        assert summaries(command(*RUN, "--half", half))["fast"]["images"] == 2
    assert len({json.loads(line)["source"] for line in records()}) == 4


def test_a_coop_split_is_matched_by_name(command):
    test = [["Cat/chelsea.png", 7, "cat"], ["coffee/coffee.png", 0, "coffee"], ["gone.png", 0, "coffee"]]
    Path("split.json").write_text(json.dumps({"train": [["Cat/astronaut.png", 7, "cat"]], "test": test}))
    result = command(*RUN, "--split", "split.json")
    assert (summaries(result)["fast"]["images"], summaries(result)["fast"]["top1"]) == (2, 100)
    assert result.exit_code == 1
    assert "Left out set/gone.png" in result.stderr


def test_a_folder_that_matches_no_label_is_an_error(command):
    Path("set/coffee").rename("set/tea")
    result = command(*RUN)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "'tea'" in result.stderr


def test_a_method_with_memory_goes_on_from_the_same_memory(command):
    run = "eval", "set", "--method", "tda", "--format", "jsonl"
    command(*run)
    whole = list(map(json.loads, records()))
    Path("eval-set/records.jsonl").write_text("\n".join(records()[:5]) + "\n")
    command(*run)
    assert [(r["key"], r["top"]) for r in map(json.loads, records())] == [(r["key"], r["top"]) for r in whole]
    command(*run, "--order", "repeated", "--repeats", 2)
    assert [json.loads(line)["method"] for line in records()[8:]] == ["tda"] * 4


def test_folders_follow_each_other_and_few_classes_are_few(command):
    shutil.copytree("set", "later")
    assert summaries(command(*RUN[:2], "later", *RUN[2:4], "--format", "jsonl", "--limit", 3))["fast"]["images"] == 6
    sources = [json.loads(line)["source"] for line in Path("eval-set+later/records.jsonl").read_text().splitlines()]
    assert [Path(source).parts[0] for source in sources] == ["set"] * 6 + ["later"] * 6
    command("eval", "set", "--order", "few-classes", "--classes", 2)
    assert len({json.loads(line)["truth"] for line in records()}) == 2
