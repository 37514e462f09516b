"""What /metrics reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("tpt_fast_requests", "Calls of /classify", ["status"], registry=registry)
        self.seconds = Histogram(
            "tpt_fast_answer_seconds",
            "From a request's arrival to its answer",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
            registry=registry,
        )
        self.batch = Histogram(
            "tpt_fast_batch_size", "Pictures answered at once", buckets=(1, 2, 4, 8, 16, 32, 64, 128), registry=registry
        )
        self.queue = Gauge("tpt_fast_queue", "Requests accepted and not yet answered", registry=registry)
        self.streams = Gauge("tpt_fast_streams", "Streams in memory", registry=registry)
