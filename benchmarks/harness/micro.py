"""Microbenchmarks."""

import json

from harness import tables
from harness.figures import Figures, probe
from harness.measure import Command
from harness.settings import Settings, progress

GROUPS = {
    "small": "malloc and free, up to 256 bytes",
    "blocks": "larger blocks, filled and read",
    "buffers": "large buffers, filled and read",
    "new": "new[] and delete[]",
    "sparse": "blocks of which one byte is used",
    "calloc": "large calloc",
    "threads": "cross-thread frees",
    "crowd": "malloc and free among many threads",
    "realloc": "realloc growth",
    "text": "a text built by realloc",
    "temporaries": "array temporaries",
    "memcpy": "memcpy",
}
SECONDS_EACH = 0.02


def _parse(output: bytes) -> Figures:
    return {
        "/".join(result["name"].split("/")[1:3]): 1 / result["items_per_second"]
        for result in json.loads(output)["benchmarks"]
    }


def measure(settings: Settings) -> None:
    for group in settings.chosen(GROUPS):
        progress(group)
        arguments = (
            "--benchmark_format=json",
            f"--benchmark_filter=^{group}/",
            f"--benchmark_min_time={SECONDS_EACH * settings.size}",
            f"--benchmark_min_warmup_time={SECONDS_EACH * settings.size / 4}",
        )
        commands = settings.under_each(Command([settings.built("micro"), *arguments]))
        tables.print_ratios(GROUPS[group], probe(commands, settings.rounds, _parse), tables.seconds)
