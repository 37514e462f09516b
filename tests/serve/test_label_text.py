from tests.support import LABELS
from tpt_fast import Classifier


def test_text_that_looks_structured_gets_a_message(serve, tiny_engine, photos):
    client = serve(Classifier(LABELS, tiny_engine, "zero-shot"))
    for text in ("0: cat\n1: dog", '["cat",\n"dog"]', "# pets\ncat\ndog"):
        response = client.post("/classify", content=photos["cat"].read_bytes(), params={"labels": text})
        assert response.status_code == 422
        assert "looks like" in response.json()["error"]
