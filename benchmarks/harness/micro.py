"""Microbenchmarks, and the cost of starting a process."""

import json
import statistics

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


def measure_startup(settings: Settings) -> None:
    launcher = (settings.built("startup"), settings.scaled(100))
    commands = {
        label: Command([*launcher, *(f"{key}={value}" for key, value in env.items())])
        for label, env in settings.allocators.items()
    }
    series = probe(commands, settings.rounds)
    rows = []
    for name, unit in (("time", tables.seconds), ("peak RSS", tables.mebibytes)):
        baseline, *others = series[name].values()
        extras = (
            statistics.median(value - base for value, base in zip(values, baseline, strict=True))
            for values in others
        )
        cells = (("+" if extra >= 0 else "") + unit(extra) for extra in extras)
        rows.append([name, unit(statistics.median(baseline)), *cells])
    tables.print_table(["/bin/true", *commands], rows)
