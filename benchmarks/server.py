"""`tpt-fast serve` beside `classify_many`, and under ten times its load, into benchmarks/results/server.json.

TPT_FAST_DATA=... python -m benchmarks.server
"""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.data import data_folder, load_set, save_report
from benchmarks.interfaces import address_of
from benchmarks.processes import TPT_FAST, Measured
from tpt_fast import Classifier

PICTURES, CLIENTS = 64, 8
OVERLOAD, OVERLOAD_SECONDS = 10, 60


def throughput(address: str, bodies: list[bytes]) -> float:
    with httpx.Client(base_url=address, timeout=None, trust_env=False) as client, ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        list(pool.map(lambda body: client.post("/classify", content=body).raise_for_status(), bodies))
    return len(bodies) / (time.perf_counter() - start)


async def overload(address: str, bodies: list[bytes], rate: float, server: psutil.Process) -> dict[str, Any]:
    """Requests leave on a fixed schedule, whatever comes back."""

    async def send(body: bytes) -> str:
        try:
            return str((await client.post("/classify", content=body)).status_code)
        except httpx.HTTPError as error:
            return type(error).__name__

    async with httpx.AsyncClient(base_url=address, timeout=60, limits=httpx.Limits(), trust_env=False) as client:
        start, sent, resident = time.perf_counter(), [], list[float]()
        for number, body in enumerate(islice(cycle(bodies), int(rate * OVERLOAD_SECONDS))):
            await asyncio.sleep(start + number / rate - time.perf_counter())
            sent.append(asyncio.create_task(send(body)))
            if number / rate >= 10 * len(resident):
                resident.append(server.memory_info().rss / 1e6)
        outcomes = Counter(await asyncio.gather(*sent))
    return {"requests_per_second": rate, "outcomes": outcomes, "mb_every_10_s": resident}


def main() -> None:
    labels, samples = load_set("flowers102")
    bodies, classifier = [Path(sample.path).read_bytes() for sample in samples[:PICTURES]], Classifier(labels)
    with Measured([*TPT_FAST, "serve", "--port", 0, "--labels", data_folder("flowers102") / "labels.txt"]) as server:
        address = address_of(server)
        throughput(address, bodies[:CLIENTS])
        list(classifier.classify_many(bodies[:CLIENTS]))
        start = time.perf_counter()
        list(classifier.classify_many(bodies))
        library, served = len(bodies) / (time.perf_counter() - start), throughput(address, bodies)
        report: dict[str, Any] = {"classify_many_per_second": library, "served_per_second": served}
        report["overload"] = asyncio.run(overload(address, bodies, OVERLOAD * served, psutil.Process(server.pid)))
    print(report)
    save_report("server", {"backend": classifier.backend, **report})


if __name__ == "__main__":
    main()
