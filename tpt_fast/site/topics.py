"""What a broker retains for a site, with the messages by which Home Assistant discovers it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from tpt_fast import __version__
from tpt_fast.site.board import Place, Standing
from tpt_fast.site.plan import MqttPlan
from tpt_fast.storage.cache import key_of

ONLINE, OFFLINE = b"online", b"offline"
UNKNOWN, NO_LABEL = "unknown", "none of these"

_NOT_LABELS = UNKNOWN, NO_LABEL, "unavailable", "None"  # Home Assistant reads the last two as the lack of a state
_LONGEST_STATE = 255


class Topics:
    def __init__(self, plan: MqttPlan) -> None:
        self._plan = plan
        self.site_id = _identifier(plan.topic)
        self.availability, self.events = f"{plan.topic}/availability", f"{plan.topic}/events"
        self.own_discovery = f"{plan.discovery_prefix}/+/{self.site_id}/+/config"

    def retained(self, standings: Iterable[Standing], snapshots: Mapping[Place, bytes]) -> dict[str, bytes]:
        """In an order in which whoever acts on one finds the others ready."""
        messages: dict[str, bytes] = {}
        for standing in standings:
            base = self._base(standing.place)
            availability = {f"{base}/availability": ONLINE if standing.is_current else OFFLINE}
            messages |= {} if standing.is_current else availability
            messages |= self._discovery(standing.place) if self._plan.discovery else {}
            if standing.row:
                if snapshot := snapshots.get(standing.place):
                    messages[f"{base}/snapshot"] = snapshot
                state = state_of(standing.row)
                messages |= {f"{base}/attributes": json.dumps(standing.row).encode(), f"{base}/state": state.encode()}
            messages |= availability
        return messages

    def _base(self, place: Place) -> str:
        return "/".join([self._plan.topic, *(_level(name) for name in place if name is not None)])

    def _discovery(self, place: Place) -> Iterator[tuple[str, bytes]]:
        (camera, region), base = place, self._base(place)
        shared = {
            "availability": [{"topic": self.availability}, {"topic": f"{base}/availability"}],
            "availability_mode": "all",
            "qos": 1,
            "device": {"identifiers": [f"{self.site_id}-{_identifier(camera)}"], "name": camera, "model": "tpt-fast"},
            "origin": {"name": "tpt-fast", "sw_version": __version__},
        }
        entities: dict[str, dict[str, Any]] = {
            # With no name, an entity goes by its device's.
            "sensor": {"name": region, "state_topic": f"{base}/state", "json_attributes_topic": f"{base}/attributes"},
            "image": {
                "name": f"{region} snapshot" if region else "Snapshot",
                "image_topic": f"{base}/snapshot",
                "content_type": "image/jpeg",
            },
        }
        object_id = _identifier(*(name for name in place if name is not None))
        for component, own in entities.items():
            config = own | {"unique_id": f"{self.site_id}-{object_id}-{component}"} | shared
            topic = f"{self._plan.discovery_prefix}/{component}/{self.site_id}/{object_id}/config"
            yield topic, json.dumps(config).encode()


def state_of(row: Mapping[str, Any]) -> str:
    return UNKNOWN if "reason" in row else row["label"] or NO_LABEL


def misread(labels: Iterable[str]) -> list[str]:
    """Those that cannot be told from the lack of a label."""
    return [label for label in labels if label in _NOT_LABELS or len(label) > _LONGEST_STATE]


def _level(name: str) -> str:
    return "".join(quote(each, safe="") if each in "/+#%" or not each.isprintable() else each for each in name)


def _identifier(*names: str) -> str:
    """Home Assistant takes only ASCII letters, digits, _ and -. The hash keeps apart what is then spelt alike."""
    return f"{re.sub(r'[^a-zA-Z0-9]+', '_', '_'.join(names))[:40]}_{key_of(*names)[:6]}"
