"""Every benchmark runs at a tiny size, and the harness refuses what would falsify a result."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import ROOT, run
from support.paths import make_once

BENCHMARKS = ROOT / "benchmarks"
sys.path.insert(0, str(BENCHMARKS))

from harness import chart, measure, tables  # noqa: E402

RATIO = r"\d+\.\d\dx"


@pytest.fixture(scope="module")
def build(session_dir):
    def make(folder: Path):
        run("meson", "setup", folder, ROOT, "-Dbenchmarks=true", "-Dplugin=disabled").check()
        probes = ("micro", "startup", "scaling", "fork_cost", "pointer_chase", "pattern", "pause")
        run("ninja", "-C", folder, *(f"benchmarks/{name}" for name in probes), timeout=600).check()

    return make_once(session_dir / "benchmarks", make)


@pytest.fixture
def benchmark(library):
    def start(subcommand, *args):
        quick = ("--library", library, "--rounds", 1, "--size", "0.01")
        return run(BENCHMARKS / "run", subcommand, *quick, *args, timeout=600)

    return start


def row(result, name):
    """The cells of the first row with that name."""
    found = re.search(rf"^\| {re.escape(name)} \|(.*)\|$", result.check().stdout, re.MULTILINE)
    assert found, f"no row {name}: {result}"
    return [cell.strip(" *") for cell in found[1].split("|")]


def test_real_programs_agree_under_every_allocator(benchmark):
    result = benchmark("programs")
    assert row(result, "time") == ["glibc", "mimalloc", "jemalloc", "scudo", "sticky"]
    for name in ("python3", "lua", "perl", "sqlite3", "jq", "clang", "**geometric mean**"):
        assert all(re.fullmatch(RATIO, cell) for cell in row(result, name)[1:])


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["instructions", "--only", "lua"], "lua"),
        (["micro"], "heap/64"),
        (["startup"], "make"),
        (["startup", "--only", "memory"], "cat"),
        (["sweep", "--only", "1GiB"], "10 MiB"),
        (["sweep", "--only", "node,java"], "java"),
        (["scaling"], "200 threads"),
        (["servers"], "nginx gzip"),
        (["alias"], "2048 KiB"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_subcommand(benchmark, build, arguments, name):
    cells = row(benchmark(*arguments, "--build", build, "-a", "glibc", "-a", "sticky"), name)
    assert len(cells) == 2
    assert all(re.search(r"\d", cell) for cell in cells)


def test_patterns_compute_the_same_under_each_allocator(benchmark, build):
    result = benchmark("patterns", "--build", build, "--count", 20)
    for column in (0, 1):
        names = ("median", "90th percentile", "worst")
        figures = [float(row(result, f"time, {name}")[column][:-1]) for name in names]
        assert 0 < figures[0] <= figures[1] <= figures[2]
    assert row(result, "sticky")[0].startswith("seed ")


def test_the_cost_of_a_profile(benchmark):
    assert re.fullmatch(RATIO, row(benchmark("profile", "--only", "lua"), "lua")[1])


def test_check_beside_memcheck(native):
    quick = ("--prefix", native.prefix, "--only", "lua", "--size", "0.002")
    result = run(BENCHMARKS / "run", "check", *quick)
    assert all(re.fullmatch(RATIO, cell) for cell in row(result, "lua")[1:])
    assert result.stdout.endswith("| lua | 0 | 0 |\n\n")


def test_chart_of_a_library_given_by_path(benchmark, library, tmp_path):
    output = tmp_path / "chart.svg"
    result = benchmark("chart", output, "--only", "lua", "-a", "glibc", "-a", f"a&b={library}")
    assert {"glibc", "a&b"} <= {node.text for node in ElementTree.parse(output).iter()}
    assert int(row(result, "a&b")[0]) > int(row(result, "glibc")[0])


def test_alias_is_judged_by_pss(benchmark):
    result = benchmark("programs", "--only", "lua", "-a", "glibc", "-a", "sticky:mode=alias")
    assert row(result, "peak Pss + page tables") == ["glibc", "sticky:mode=alias"]


def test_mte_probes_under_qemu(arm64, tmp_path):
    flags = ("-O2", "-D_GNU_SOURCE", "-march=armv8.5-a+memtag")
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/mte").symlink_to(arm64.compile(BENCHMARKS / "probes/mte.c", *flags))

    def probe(target):
        quick = ("--build", tmp_path, "--rounds", 1, "--size", "0.001")
        return run(BENCHMARKS / "run", "mte", *quick, "--runner", " ".join(target.qemu))

    result = probe(arm64)
    for name in ("DC GVA, 4096", "reuse with a new tag, 64", "store-to-load forwarding, 8"):
        assert re.fullmatch(RATIO, row(result, f"{name} bytes")[2])
    assert "offer MTE" in probe(arm64.on(cpu="cortex-a72")).stderr


@pytest.mark.parametrize(
    ("allocator", "complaint"),
    [
        ("tcmaloc", "unknown allocator"),
        ("/nowhere/lib.so", "no such library"),
        (__file__, "cannot be preloaded"),
        (next(Path("/usr/lib").glob("*/libm.so.6")), "does not replace malloc"),
        ("sticky:smaple=0", "smaple"),
    ],
)
def test_an_allocator_that_would_not_be_measured_is_refused(benchmark, allocator, complaint):
    result = benchmark("programs", "-a", "glibc", "-a", allocator)
    assert (result.status, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_different_output_or_a_failure_is_refused():
    echo = measure.Command(["echo", "right"])
    with pytest.raises(measure.BenchmarkError, match="different"):
        measure.compare({"a": echo, "b": measure.Command(["echo", "wrong"])}, 1)
    with pytest.raises(measure.BenchmarkError, match="status 1"):
        measure.compare({"a": echo, "b": measure.Command(["false"])}, 1)


def test_peak_memory_is_the_program_s_own():
    hold = measure.Command([sys.executable, "-c", "import time; x = b'x' * 10**8; time.sleep(1)"])
    assert 10**8 < measure.run(hold).peak_bytes < 1.5 * 10**8
    assert 10**8 < measure.peak_pss(hold) < 1.5 * 10**8
    assert measure.run(measure.Command(["true"])).peak_bytes < 5 * 10**6


def test_ratios_pair_the_rounds():
    assert str(tables.ratio([2, 20, 200], [1, 10, 100])) == "2.00x"
    assert str(tables.ratio([1, 2, 3, 4, 50], [1] * 5)) == "3.00x (2.00-4.00)"
    rows = {"x": {"base": [1], "new": [4]}, "y": {"base": [8], "new": [2]}}
    assert str(tables.mean_ratio(rows, "new", "base")) == "1.00x"


def test_labels_of_close_points_do_not_overlap():
    points = [chart.Point(name, tables.Ratio(1, 1, 1), 80, 50, 246) for name in ("a", "b", "c")]
    nodes = ElementTree.fromstring(chart.draw(points)).iter()
    heights = sorted(int(node.get("y")) for node in nodes if node.text in {"a", "b", "c"})
    assert min(heights[1] - heights[0], heights[2] - heights[1]) >= 13
