"""Allocation patterns that are drawn from seeds, so that no allocator can be tuned to the list."""

import random
import statistics
from dataclasses import dataclass

from harness import tables
from harness.measure import Command, compare
from harness.settings import Settings, progress

MIB = 1 << 20
BYTES_IN_A_RUN = 768 * MIB
# Added to both sides of a ratio, so that a small heap's does not just show the fixed cost.
MEMORY_ALLOWANCE = 8 * MIB
LARGEST_BITS = 24
# As in probes/pattern.c.
LIFETIMES = ("freed in any order", "oldest freed first", "freed all at once", "most die young")
CALLS = ("malloc", "calloc", "aligned_alloc", "grown by realloc", "shrunk by realloc")


@dataclass(frozen=True)
class Pattern:
    """The arguments of probes/pattern.c."""

    seed: int
    least_bits: int
    most_bits: int
    sizes: int
    drifts: int
    lifetime: int
    call: int
    percent_used: int
    threads: int
    swaps: int
    live_bytes: int

    def __str__(self) -> str:
        sizes = f"{self.sizes} sizes" + ", rising," * self.drifts
        team = "1 thread" if self.threads == 1 else "2 threads" + " that swap" * self.swaps
        return (
            f"seed {self.seed}: {sizes} of 2^{self.least_bits} to 2^{self.most_bits} bytes, "
            f"{CALLS[self.call]}, {self.percent_used}% used, {LIFETIMES[self.lifetime]}, "
            f"{self.live_bytes // MIB} MiB live, {team}"
        )


def draw(seed: int) -> Pattern:
    chance = random.Random(seed)
    least_bits = 4 if chance.random() < 0.3 else chance.randrange(4, LARGEST_BITS - 2)
    return Pattern(
        seed=seed,
        least_bits=least_bits,
        most_bits=min(least_bits + chance.choice((3, 4, 5, 8, 16)), LARGEST_BITS),
        sizes=chance.choice((3, 30, 100000)),
        drifts=chance.random() < 0.25,
        lifetime=chance.randrange(len(LIFETIMES)),
        call=chance.choices(range(len(CALLS)), (6, 1, 1, 1, 1))[0],
        percent_used=chance.choice((100, 100, 100, 30)),
        threads=chance.choice((1, 1, 2)),
        swaps=chance.randrange(2),
        live_bytes=chance.choice((1, 10, 60)) * MIB,
    )


def measure(settings: Settings, first_seed: int, count: int) -> None:
    """A pattern's figure is the least of its rounds, since the worst would otherwise be noise."""
    baseline, *others = settings.allocators
    times: dict[str, dict[Pattern, float]] = {label: {} for label in others}
    peaks: dict[str, dict[Pattern, float]] = {label: {} for label in others}
    for pattern in map(draw, range(first_seed, first_seed + count)):
        progress(str(pattern))
        words = [f"{key}={value:d}" for key, value in vars(pattern).items()]
        words.append(f"total_bytes={settings.scaled(BYTES_IN_A_RUN)}")
        command = Command([settings.built("pattern"), *words])
        runs = compare(settings.under_each(command), settings.rounds)
        time = {label: min(run.seconds for run in runs[label]) for label in runs}
        peak = {key: min(run.peak_bytes for run in runs[key]) + MEMORY_ALLOWANCE for key in runs}
        for label in others:
            times[label][pattern] = time[label] / time[baseline]
            peaks[label][pattern] = peak[label] / peak[baseline]
    tables.print_table(
        [f"{count} patterns, against {baseline}", *others],
        (
            [name, *(f"{pick(sorted(ratios[label].values())):.2f}x" for label in others)]
            for name, ratios, pick in (
                ("time, median", times, statistics.median),
                ("time, 90th percentile", times, lambda values: values[count * 9 // 10]),
                ("time, worst", times, max),
                ("memory, median", peaks, statistics.median),
                ("memory, worst", peaks, max),
            )
        ),
    )
    tables.print_table(
        ["worst pattern", "for time", "for memory"],
        (
            [
                label,
                *(str(max(each, key=each.__getitem__)) for each in (times[label], peaks[label])),
            ]
            for label in others
        ),
    )
