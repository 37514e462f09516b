"""Against a real Mosquitto."""

import io
import json
import re
import subprocess

import pytest
from PIL import Image

from tests.camera.site.parts import PASSWORD, Mosquitto, free_port, payloads, running
from tests.support import need_program, wait_until

CAMERA = '[cameras.a]\nsource = "${LIVE}"\nlabels = ["up", "down"]\n'


def table(port, *lines, scheme="mqtt", password="${PASSWORD}"):
    return "\n".join(["[mqtt]", f'url = "{scheme}://${{LOGIN}}:{password}@127.0.0.1:{port}"', *lines])


def once_there(broker, topic, payload=b"online"):
    messages = broker.subscribe()
    wait_until(lambda: dict(messages).get(topic) == payload, 20)
    return broker.retained()


def test_home_assistant_finds_a_sensor_and_a_snapshot_for_each_region(config, tmp_path):
    """The rules are those of its `mqtt` component: discovery.py, schemas.py, sensor.py and image.py."""
    regions = 'roi = { "tür+" = [0, 0, 60, 50], "tür#" = [9, 9, 40, 30] }\n'
    black = CAMERA.replace(".a", '."b/1"').replace("${LIVE}", "color=black:size=96x64,realtime")
    with Mosquitto(tmp_path) as broker, running(*config(CAMERA + regions + black + table(broker.port))):
        for base in ("a/tür%2B", "a/tür%23", "b%2F1"):
            held = once_there(broker, f"tpt-fast/{base}/availability")
    configs = {topic: json.loads(held[topic]) for topic in held if topic.startswith("homeassistant/")}
    assert len({each["unique_id"] for each in configs.values()}) == 6
    assert len({each["device"]["identifiers"][0] for each in configs.values()}) == 2
    sensors, images = {}, {}
    for topic, each in configs.items():
        component = re.fullmatch(r"homeassistant/(sensor|image)/[\w-]+/[\w-]+/config", topic, re.ASCII)[1]
        assert [held[entry["topic"]] for entry in each["availability"]] == [b"online"] * 2
        assert (each["availability_mode"], each["origin"]["name"]) == ("all", "tpt-fast")
        name = each["device"]["name"], each["name"]
        if component == "sensor":
            row = json.loads(held[each["json_attributes_topic"]])
            assert held[each["state_topic"]].decode() == (row["label"] or "unknown")
            sensors[name] = row.get("reason")
        else:
            image = Image.open(io.BytesIO(held[each["image_topic"]]))
            assert image.get_format_mimetype() == each["content_type"]
            images[name] = image.size
    assert sensors == {("a", "tür+"): None, ("a", "tür#"): None, ("b/1", None): "black"}
    assert images == {("a", "tür+ snapshot"): (60, 50), ("a", "tür# snapshot"): (40, 30), ("b/1", "Snapshot"): (96, 64)}


def test_a_broker_that_forgets_is_told_again_and_what_is_gone_is_cleared(config, tmp_path):
    def discovered():
        return {
            json.loads(each)["device"]["name"]
            for topic, each in dict(messages).items()
            if each[:1] == b"{" and "/config" in topic
        }

    a, b, c = (CAMERA.replace(".a", f".{name}") for name in "abc")
    with Mosquitto(tmp_path) as broker:
        with running(*config(a + b + c + table(broker.port))):
            before = [once_there(broker, f"tpt-fast/{name}/availability") for name in "abc"][-1]
            broker.stop()
            broker.start()
            assert once_there(broker, "tpt-fast/availability") == before

            messages = broker.subscribe()
            config(a + b + table(broker.port))
            wait_until(lambda: discovered() == {"a", "b"}, 20)
        assert broker.retained()["tpt-fast/availability"] == b"offline"
        assert not [topic for topic in broker.retained() if topic.startswith("tpt-fast/c/")]

        messages = broker.subscribe()
        with running(*config(a + table(broker.port))):
            wait_until(lambda: discovered() == {"a"} and len(payloads(messages, "tpt-fast/a/availability")) == 3, 20)
        order = [each for each in messages if each[0] in ("tpt-fast/availability", "tpt-fast/a/availability")]
        assert order[2] == ("tpt-fast/a/availability", b"offline"), "the last run's label would pass for a current one"


@pytest.fixture
def certificate(tmp_path):
    """Its own authority, for both ends."""
    subject = "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem"
    subprocess.run([need_program("openssl"), *request.split(), *subject], cwd=tmp_path, check=True, capture_output=True)
    return f"cafile {tmp_path}/cert.pem", f"certfile {tmp_path}/cert.pem", f"keyfile {tmp_path}/key.pem"


def test_tls_is_verified_and_a_wrong_password_is_named_and_mended(config, certificate, tmp_path, caplog):
    port, files = free_port(), ('ca = "cert.pem"', 'certificate = "cert.pem"', 'key = "key.pem"')
    with Mosquitto(tmp_path, f"listener {port} 127.0.0.1", *certificate, "require_certificate true") as broker:
        messages = broker.subscribe()
        with running(*config(CAMERA + table(port, scheme="mqtts"))) as (_, heard, _):
            wait_until(lambda: "certificate verify failed" in caplog.text and len(heard.rows) == 2, 20)
            config(CAMERA + table(port, *files, scheme="mqtts", password="x${PASSWORD}"))
            wait_until(lambda: "it refused the connection: Not authorized" in caplog.text, 20)
            config(CAMERA + table(port, *files, 'topic = "home/barn"', "discovery = false", scheme="mqtts"))
            wait_until(lambda: len(payloads(messages, "home/barn/events")) == 2, 20)
    assert list(map(json.loads, payloads(messages, "home/barn/events"))) == heard.rows
    assert {topic.split("/")[0] for topic, _ in messages} == {"mark", "home"}
    assert PASSWORD not in caplog.text


def test_a_snapshot_over_the_brokers_limit_holds_up_no_state(config, tmp_path, caplog):
    camera = CAMERA.replace("${LIVE}", "testsrc2=size=320x180,realtime").replace("up", "None")
    with Mosquitto(tmp_path, "max_packet_size 2000") as broker, running(*config(camera + table(broker.port))):
        held = once_there(broker, "tpt-fast/a/availability")
    assert ("tpt-fast/a/state" in held, "tpt-fast/a/snapshot" in held) == (True, False)
    assert "does not take a snapshot" in caplog.text
    assert "the label 'None' reads as the lack of one" in caplog.text
