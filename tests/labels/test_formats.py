"""Labels in CSV, TSV, JSON and YAML, and text that only looks like one label a line."""

import csv
import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tpt_fast import read_labels
from tpt_fast.errors import LabelError
from tpt_fast.labels.names import clean

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")

    def read(suffix, text):
        (path := folder / f"labels.{suffix}").write_bytes(text.encode())
        return read_labels(path)

    return read


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", "label\ncat\ndog\n"),
        ("CSV", '\ufeff"ID", "Class Name"\r\n1, "dog"\r\n,\r\n0,cat,,\r\n'),
        ("csv", "name;note\rcat;small, furry, quiet\rdog\r"),
        ("csv", "sep=|\nname|id\ncat|0\ndog|1"),
        ("csv", "Our pets\n\nlabel,name,category\n0,cat,pet\n1,dog,pet"),
        ("csv", "LabelName,DisplayName\n/m/01,cat\n/m/02,dog"),
        ("csv", "cat,0\ndog,1"),
        ("tsv", "id\tname\n0\tcat\n1\tdog"),
        ("json", '["cat",\n"dog"]'),
        ("json", '[{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]'),
        ("json", '{"hidden_size": 8, "id2label": {"1": "dog", "0": "cat"}}'),
        ("json", '{"dog": 1, "cat": 0}'),
        ("yaml", "- cat\n- dog  # a comment\n"),
        ("yml", "path: ../coco\nnc: 2\nnames:\n  1: dog\n  0: cat\n"),
        ("yaml", "names: [cat, 'dog']"),
        ("yaml", "cat:\ndog:\n"),
    ],
)
def test_formats_by_suffix(read, suffix, text):
    assert read(suffix, text) == ("cat", "dog")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", "name,phrasings,examples\ncat,tabby,a.jpg\ndog,,"),
        ("json", '[{"name": "cat", "phrasings": ["tabby"], "examples": ["a.jpg"]}, "dog"]'),
        ("yaml", "cat:\n  phrasings: [tabby]\n  examples: a.jpg\ndog:"),
    ],
)
def test_each_may_carry_phrasings_and_examples(tmp_path, suffix, text):
    (path := tmp_path / f"labels.{suffix}").write_text(text)
    labels = read_labels(path)
    assert (labels.phrasings, labels.examples) == ([("tabby",), ("dog",)], [(tmp_path / "a.jpg",), ()])


def test_values_stay_as_they_were_typed(read):
    assert read("yaml", "[no, 010, null, 1.50, 12:30]") == ("no", "010", "null", "1.50", "12:30")
    assert read("json", "[7, 1.50]") == ("7", "1.50")


@given(st.lists(st.text("a1 ,;|\"'#:-[]{}é").map(clean).filter(bool), min_size=2, unique=True))
def test_what_the_libraries_write_is_read_back(read, names):
    assert read("json", json.dumps(names)) == read("yaml", yaml.safe_dump({"names": names})) == tuple(names)
    for delimiter in ",;\t":
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("id", "name"), *enumerate(names)])
        assert read("csv", text.getvalue()) == tuple(names)


def test_what_may_surprise_is_said(read):
    with pytest.warns(UserWarning, match="no header .* 'cat' is the first label"):
        assert read("csv", "cat\ndog") == ("cat", "dog")
    with pytest.warns(UserWarning, match="from 1 to 18, .* from 0 to 1"):
        assert read("json", '{"categories": [{"id": 18, "name": "dog"}, {"id": 1, "name": "cat"}]}') == ("cat", "dog")


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        ("csv", "animal,sound\ncat,miaow\ndog,woof", "which column"),
        ("csv", "id,note\n0,small\n1,loud", "which column"),
        ("tsv", "id\n0\n1", "which column"),
        ("yaml", "0: cat\n1:", "label '1' must be text"),
        ("csv", "cat,dog,bird", "which column"),
        ("csv", "name,label\na.jpg,cat\nb.jpg,dog", "which field .* 'name', 'label'"),
        ("csv", "name,name\na,b\nc,d", "same header"),
        ("csv", "name\ntench, Tinca tinca\ndog", "line 2 has more cells"),
        ("csv", 'name\n"cat\ndog', "quotes"),
        ("csv", "Our pets\nname\ncat\ndog", "line 2 may be a header"),
        ("csv", "id,name\n0,cat\n0,dog", "line 2 and line 3 have the same number"),
        ("csv", "id,name\n0,cat\n1,", "line 3 must be text"),
        ("csv", "0: cat\n1: dog", "a number and a name"),
        ("csv", "name\n" + "a\n" * 20_001, "20,000"),
        ("csv", "", "no labels"),
        ("json", '["cat", "dog",]', "not JSON.* line 1"),
        ("json", "[" * 99_999, "not JSON"),
        ("json", '["cat", null]', "item 2 must have text"),
        ("json", '{"n01": "cat", "n02": "dog"}', "whether 'n01' is a label"),
        ("json", '{"0": "cat", "0": "dog"}', "'0' is given twice"),
        ("yaml", "0: cat\n0: dog", "'0' is given twice"),
        ("yaml", "cat\ndog", "no list"),
        ("yaml", "- cat\n- [dog", "not YAML.* line 2"),
        ("yaml", "- " * 99_999, "too much"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_unclear_is_refused(read, suffix, text, cause):
    with pytest.raises(LabelError, match=rf"labels\.{suffix}.*{cause}"):
        read(suffix, text)


@pytest.mark.parametrize(
    "text",
    [
        "0: cat\n1: dog",
        "1. cat\n2. dog",
        "0 cat\n1 dog\n3 bird",
        "cat,0\ndog,1",
        "cat 0\ndog 1",
        "001.Albatross\n002.Auklet",
        "n01440764 tench\nn02123045 tabby",
        "# pets\ncat\ndog",
        "cat\ndog\n#bird",
        "- cat\n- dog",
        "nc: 2\nnames: [cat, dog]",
        "{0: 'tench',\n 1: 'goldfish'}",
        '[\n{"id": 0, "name": "cat"}\n]',
        '[cat]\nphrasings = ["a cat"]\n[dog]',
        "[cat]\n[dog]",
        '"cat",\n"dog",',
        "label\ncat\ndog",
        "id,name\na,cat\nb,dog",
        "cat\tmiaow\ndog\twoof",
        "item {\n  id: 1\n}",
    ],
)
def test_text_that_looks_structured_is_refused(read, text):
    with pytest.raises(LabelError, match=r"labels\.txt: line \d, .*looks like"):
        read("txt", text)


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["0 people", "1 person", "2 people"],
        ["empty", "1 car", "2 bikes"],
        ["10 euro note", "20 cent coin"],
        ["zone 1", "zone 2"],
        ["level: 1", "level: 2"],
        ["1.5 litre bottle", "0.33 litre can"],
        ["3-wheeler", "4x4", "7 up"],
        ["#1 fan", "C#", "[unknown]", "{}", '"quoted"', "-5 degrees"],
        ["#sunset", "#beach"],
        ["tench, Tinca tinca", "label", "sign: stop"],
    ],
)
def test_labels_that_only_resemble_it_are_kept(read, names):
    assert read("txt", "\n".join(names)) == tuple(names)
