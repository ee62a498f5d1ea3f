"""Which heap profiles and which of their sites are worth showing."""

from pathlib import Path

from stickymalloc.errors import warn
from stickymalloc.profiles import Profile, Site

PROCESSES_SHOWN = 3
SITES_SHOWN = 10
# Stacks that agree this far count as one site. C++ containers alone can take a dozen calls.
DEPTH = 20
OCCASIONS = {"growth": "as the heap grew", "request": "on request", "exit": "at exit"}


def peak_of(series: list[Profile]) -> Profile:
    return max(reversed(series), key=lambda profile: profile.size)


def select(profiles: list[Profile]) -> list[Profile]:
    """Of a folder's profiles, oldest first: the peak and the last of the largest processes."""
    processes: dict[str, list[Profile]] = {}
    for profile in profiles:
        processes.setdefault(Path(profile.source).name.partition(".")[0], []).append(profile)
    if len(processes) > PROCESSES_SHOWN:
        warn(
            f"only the {PROCESSES_SHOWN} largest of {len(processes)} processes are shown; "
            "name a file to see another"
        )
    largest = sorted(processes.values(), key=lambda series: -peak_of(series).size)
    chosen = []
    for series in largest[:PROCESSES_SHOWN]:
        peak, last = peak_of(series), series[-1]
        chosen += [peak] if peak is last else [peak, last]
    return chosen


def largest_sites(profile: Profile) -> list[Site]:
    sums: dict[str, Site] = {}
    for site in profile.sites:
        stack = " ".join(site.addresses.split()[:DEPTH])
        size, objects, _ = sums.get(stack, (0, 0, stack))
        sums[stack] = Site(size + site.size, objects + site.objects, stack)
    return sorted(sums.values(), key=lambda site: -site.size)[:SITES_SHOWN]


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


def heading(profile: Profile, shown: list[Site]) -> str:
    rest = profile.size - sum(site.size for site in shown)
    return (
        f"process {profile.process} holds about {mebibytes(profile.size)}"
        + f", of which {mebibytes(rest)} are at smaller sites than these" * (rest > 0)
        + f"; written {OCCASIONS.get(profile.reason, profile.reason)}: {profile.source}"
    )


def share(site: Site, profile: Profile) -> str:
    objects = f"{site.objects:,} object{'s' * (site.objects != 1)}"
    return f"{mebibytes(site.size)} ({site.size / max(profile.size, 1):.0%}) in {objects}"
