"""Rows and retained states to an MQTT broker."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from paho.mqtt.client import Client, MQTTMessage, ReasonCode
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from tpt_fast.site.board import Place, Standing
from tpt_fast.site.outbox import Post, Undelivered
from tpt_fast.site.plan import MqttPlan
from tpt_fast.site.topics import OFFLINE, ONLINE, Topics

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEP_ALIVE_SECONDS = 30
_POLL_SECONDS = 0.1
_SNAPSHOT_TRIES = 3

_log = logging.getLogger("tpt_fast")


class Broker:
    """Each message is acknowledged before the next is sent, so the outbox alone queues and retries."""

    def __init__(self, plan: MqttPlan, snapshots: Mapping[Place, bytes]) -> None:
        self.plan, self._snapshots, self._topics = plan, snapshots, Topics(plan)
        self._client: Client | None = None
        self._standings: Mapping[Place, Standing] | None = None  # as far as the posts have got
        self._held: dict[str, bytes | None] = {}  # by the broker; None where that is not known
        self._found: set[str] = set()  # discovery topics, perhaps of an earlier run
        self._failed_snapshots = Counter[str]()

    def send(self, post: Post) -> None:
        with self._connected(post.standings):
            if post.standings is not self._standings:
                self._show(post.standings)
            if post.row is not None:
                self._publish(self._topics.events, post.row, retain=False)

    def tend(self) -> None:
        if self._standings is not None:
            with self._connected(self._standings):
                self._poll(0)
                while self._found:  # a region that was removed between two runs would stay for ever, with its label
                    if (topic := self._found.pop()) not in self._held:
                        self._publish(topic, b"")

    def close(self) -> None:
        with suppress(Undelivered, OSError):
            if self._client:
                self._publish(self._topics.availability, OFFLINE)  # after a goodbye, no will is sent
                self._client.disconnect()
        self._drop()

    @contextmanager
    def _connected(self, first_standings: Mapping[Place, Standing]) -> Iterator[None]:
        try:
            if self._client is None:
                self._connect()
                self._held = dict.fromkeys(self._held)  # a broker that restarts may have forgotten them all
                self._show(self._standings or first_standings)
                self._publish(self._topics.availability, ONLINE)
            yield
        except BaseException as error:
            self._drop()
            if isinstance(error, OSError):
                raise Undelivered(error.strerror or str(error)) from None
            raise

    def _connect(self) -> None:
        plan, answers = self.plan, list[ReasonCode]()
        # With the same id each time, the broker sends a dead connection's will before it lets the new one in.
        client = self._client = Client(CallbackAPIVersion.VERSION2, self._topics.site_id, reconnect_on_failure=False)
        client.connect_timeout = plan.timeout
        client.on_connect = lambda _client, _data, _flags, answer, _properties: answers.append(answer)
        client.on_message = self._note_discovery
        client.will_set(self._topics.availability, OFFLINE, qos=1, retain=True)
        if plan.username is not None:
            client.username_pw_set(plan.username, plan.password)
        if context := plan.tls():
            client.tls_set_context(context)
        client.connect(str(plan.url.hostname), plan.url.port or _PORTS[plan.url.scheme], _KEEP_ALIVE_SECONDS)
        try:
            self._wait_for(lambda: bool(answers))
        finally:
            if answers and answers[0].is_failure:
                raise Undelivered(f"it refused the connection: {answers[0]}")
        if plan.discovery:
            client.subscribe(self._topics.own_discovery)

    def _note_discovery(self, _: Client, __: object, message: MQTTMessage) -> None:
        if message.retain and message.payload:
            self._found.add(message.topic)

    def _show(self, standings: Mapping[Place, Standing]) -> None:
        wanted = self._topics.retained(standings.values(), self._snapshots)
        for topic, payload in wanted.items():
            if self._held.get(topic) != payload:
                (self._publish_snapshot if topic.endswith("/snapshot") else self._publish)(topic, payload)
                self._held[topic] = payload
        for topic in [topic for topic in self._held if topic not in wanted]:
            self._publish(topic, b"")
            del self._held[topic]
        self._standings = standings

    def _publish_snapshot(self, topic: str, jpeg: bytes) -> None:
        """A broker hangs up on a packet over its limit, and no state may wait behind that for ever."""
        if self._failed_snapshots[topic] < _SNAPSHOT_TRIES:
            self._failed_snapshots[topic] += 1
            self._publish(topic, jpeg)
            del self._failed_snapshots[topic]
        elif self._failed_snapshots[topic] == _SNAPSHOT_TRIES:
            self._failed_snapshots[topic] += 1
            _log.warning("The MQTT broker does not take a snapshot of %d kB, so %s gets none", len(jpeg) // 1000, topic)

    def _publish(self, topic: str, payload: bytes, retain: bool = True) -> None:
        assert self._client is not None
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        _check(message.rc)
        self._wait_for(message.is_published)

    def _wait_for(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.plan.timeout
        while not is_done():
            if time.monotonic() > deadline:
                raise Undelivered(f"no answer in {self.plan.timeout:g} s")
            self._poll(_POLL_SECONDS)

    def _poll(self, seconds: float) -> None:
        assert self._client is not None
        _check(self._client.loop(seconds))

    def _drop(self) -> None:
        if self._client and (connection := self._client.socket()):
            connection.close()
        self._client = None


def _check(outcome: MQTTErrorCode) -> None:
    if outcome != MQTTErrorCode.MQTT_ERR_SUCCESS:
        raise Undelivered("the connection was lost")
