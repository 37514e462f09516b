"""What /metrics reports of a site. It is read from the site when asked for, and costs the cameras nothing."""

from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from tpt_fast.site.reloading import Reloader
from tpt_fast.site.running import Site
from tpt_fast.site.topics import state_of
from tpt_fast.site.web.journal import Journal

_NOT_EVENTS = "reused", "dropped"


class SiteMetrics(Collector):
    def __init__(self, site: Site, journal: Journal, reloader: Reloader) -> None:
        self._site, self._journal, self._reloader = site, journal, reloader
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        counts, diaries = dict(self._site.counts), self._journal.diaries.items()
        standings, outboxes = self._site.board.standings.items(), self._site.dispatch.outboxes.items()
        events = [(*key, count) for key, count in counts.items() if key[1] not in _NOT_EVENTS]
        yield _family("events_total", "Every frame's event", ["camera", "event"], events)
        for what, meaning in zip(_NOT_EVENTS, ["Answers used again", "Frames passed over"], strict=True):
            values = [(name, counts.get((name, what), 0)) for name, _ in diaries]
            yield _family(f"{what}_total", meaning, ["camera"], values)
        online = [(name, each.status == "online") for name, each in diaries]
        yield _family("camera_online", "Whether frames arrive", ["camera"], online)
        ages = [(name, each.newest.age or 0) for name, each in diaries if each.newest]
        yield _family("frame_age_seconds", "From the newest frame's arrival to its answer", ["camera"], ages)
        states = [(*place, state_of(each.row), each.is_current) for place, each in standings if each.row]
        yield _family("state", "1 while frames bear it out", ["camera", "region", "state"], states)
        lessons = [
            (name, region, len(kept.stream.lessons))
            for name, each in diaries
            for region, kept in each.scene.kept.items()
        ]
        yield _family("lessons", "Corrections", ["camera", "region"], lessons)
        for name in ("sent_total", "dropped_total", "waiting"):
            rows = [(key, getattr(outbox, name.removesuffix("_total"))) for key, outbox in outboxes]
            yield _family(f"rows_{name}", "Rows for a receiver", ["receiver"], rows)
        yield _family(
            "edit_refused", "Whether the files hold an edit not in force", [], [[bool(self._reloader.problem)]]
        )


def _family(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sequence]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tpt_fast_{name}", meaning, labels=labels)
    for *names, value in samples:
        family.add_metric([each or "" for each in names], value)
    return family
