"""A site's outboxes."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tpt_fast.site.board import Board
from tpt_fast.site.outbox import Outbox, Post, Receiver
from tpt_fast.site.plan import MqttPlan, SitePlan, WebhookPlan
from tpt_fast.site.topics import misread

_NAMES = {"webhook": "the webhook", "mqtt": "the MQTT broker"}


class Dispatch:
    def __init__(self, board: Board) -> None:
        self.outboxes: Mapping[str, Outbox] = {}
        """By their tables' names."""
        self._board, self._standings = board, board.standings
        self._closed: list[Outbox] = []

    def receivers_for(self, plan: SitePlan, labels: Iterable[str]) -> dict[str, Receiver]:
        """For `arrange`, which then has no library to wait for. None of them connects yet."""
        if plan.mqtt and (doubtful := misread(labels)):
            logging.getLogger("tpt_fast").warning(
                "Over MQTT, the label %r reads as the lack of one. Rename it, and keep this as its phrasing",
                doubtful[0],
            )
        plans = {"webhook": plan.webhook, "mqtt": plan.mqtt}
        return {key: self._receiver(each) for key, each in plans.items() if each}

    def arrange(self, receivers: Mapping[str, Receiver]) -> None:
        """After the board was arranged."""
        old = self.outboxes
        self.outboxes = {key: old.get(key) or Outbox(_NAMES[key], each) for key, each in receivers.items()}
        for key, outbox in self.outboxes.items():
            if outbox.receiver.plan != receivers[key].plan:
                outbox.redirect(receivers[key])
        self._close(outbox for key, outbox in old.items() if key not in receivers)
        self.post(None)

    def post(self, row: Mapping[str, Any] | None, is_routine: bool = False) -> None:
        """The row, if there is one, and whatever is new on the board."""
        is_news, self._standings = self._board.standings is not self._standings, self._board.standings
        for key, outbox in self.outboxes.items():
            has_news = is_news and key == "mqtt"
            if row or has_news:
                outbox.put(
                    Post(json.dumps(row).encode() if row else None, self._standings, is_routine and not has_news)
                )

    def close(self, is_hurried: Callable[[], bool]) -> None:
        self._close(self.outboxes.values())
        for outbox in self._closed:
            outbox.join(is_hurried)

    def _close(self, outboxes: Iterable[Outbox]) -> None:
        for outbox in outboxes:
            outbox.close()
            self._closed.append(outbox)

    def _receiver(self, plan: WebhookPlan | MqttPlan) -> Receiver:
        if isinstance(plan, WebhookPlan):
            from tpt_fast.site.webhook import Webhook

            return Webhook(plan)
        from tpt_fast.site.mqtt import Broker

        return Broker(plan, self._board.snapshots)
