#!/usr/bin/env python3
"""Measures libcomm beside Open MPI, UCX, CAF's middleman and oneTBB, in turns, and prints Markdown tables."""

import argparse
import os
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Callable

sys.dont_write_bytecode = True

from plot import Curves, picture, size_label
from runners import MIB, LogJob, Runners, Work

KIB = 1 << 10
# The log takes 4.5 GB of the temporary folder.
LOG_LINES = 30_000_000
LOG_COPIES = 5
UNITS = {"rate": ("M/s", 1e-6), "bandwidth": ("GB/s", 1e-3), "idle": ("% CPU", 1.0), "start": ("ms", 1.0)}
ISOLATED = "LIBCOMM_BENCH_ISOLATED"
# The peers listen on every interface, so they get a network of their own; Open MPI wants more than loopback in it.
NETWORK = ('ip link set lo up && ip link add near type veth peer name far && ip address add 10.201.0.1/24 dev near && '
           'ip link set near up && ip link set far up && exec "$@"')


@dataclass(frozen=True)
class Row:
    work: Work
    api: str

    @property
    def title(self) -> str:
        work = self.work
        notes = [] if work.test in ("idle", "start", "barrier") else [size_label(work.size)]
        notes += (["TCP"] if work.tcp else []) + ([f"{work.ranks} ranks"] if work.ranks != 2 else [])
        return ", ".join([work.test, *notes]) + f" ({UNITS.get(work.test, ('µs', 1))[0]})"


ROWS = [
    *(Row(Work("latency"), api) for api in ("worker", "tag", "task", "actor")),
    Row(Work("latency", 4 * KIB), "worker"),
    *(Row(Work("rate"), api) for api in ("worker", "tag", "actor")),
    *(Row(Work("bandwidth", size), "tag") for size in (64 * KIB, MIB, 16 * MIB)),
    Row(Work("bandwidth", MIB), "actor"),
    Row(Work("handoff", 16 * MIB), "actor"),
    Row(Work("latency", tcp=True), "worker"),
    Row(Work("rate", tcp=True), "actor"),
    Row(Work("bandwidth", MIB, tcp=True), "tag"),
    Row(Work("barrier"), "worker"),
    Row(Work("allreduce"), "worker"),
    Row(Work("allreduce", MIB), "tag"),
    Row(Work("allreduce", ranks=16), "tag"),
    Row(Work("ring", ranks=16), "actor"),
    Row(Work("idle"), "actor"),
    Row(Work("start", ranks=64), "actor"),
]
PROGRAMS = [
    *(Row(Work("swap", size), "worker") for size in (8, 64 * KIB, MIB)),
    *(Row(Work("jacobi", 2 * KIB, ranks), "worker") for ranks in (2, 8)),
    *(Row(Work("sort", 4 * KIB, ranks), "worker") for ranks in (2, 8)),
    *(Row(Work("histogram", MIB), api) for api in ("worker", "actor", "batch")),
]


def in_turns(rounds: int, contestants: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Machines drift, so each round runs every contestant once."""
    runs = [{name: measure() for name, measure in contestants.items()} for _ in range(rounds)]
    return {name: [run[name] for run in runs] for name in contestants}


def leaders(figures: dict[str, list[float]], more_is_better: bool) -> set[str]:
    """The contestant with the best median, and those whose range overlaps its range."""
    best = (max if more_is_better else min)(figures.values(), key=median)
    return {name for name, runs in figures.items() if min(runs) <= max(best) and min(best) <= max(runs)}


def print_line(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(cells: list[str]) -> None:
    print()
    print_line(cells)
    print_line(["---"] * len(cells))


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def with_range(runs: list[float], scale: float = 1.0) -> str:
    middle, low, high = (number(pick * scale) for pick in (median(runs), min(runs), max(runs)))
    return f"{middle} ({low}–{high})"


def compare_rows(run: Runners, rounds: int) -> None:
    print_head(["Test", "API", "libcomm", "Open MPI", "UCX", "CAF middleman"])
    for row in ROWS:
        # The others have no shared buffers: they copy.
        theirs = replace(row.work, test="latency") if row.work.test == "handoff" else row.work
        contestants: dict[str, Callable[[], float]] = {
            "libcomm": partial(run.libcomm, row.work, row.api), "mpi": partial(run.open_mpi, theirs)}
        if theirs.test in ("latency", "rate", "bandwidth"):
            contestants["ucx"] = partial(run.ucx, theirs)
            if row.api == "actor" and row.work.test != "handoff":
                contestants["middleman"] = partial(run.middleman, theirs)
        figures = in_turns(rounds, contestants)
        best = leaders(figures, theirs.more_is_better)
        scale = UNITS.get(row.work.test, ("µs", 1.0))[1]
        cells = {name: ("**{}**" if name in best else "{}").format(with_range(runs, scale))
                 for name, runs in figures.items()}
        print_line([row.title, row.api, *(cells.get(name, "") for name in ("libcomm", "mpi", "ucx", "middleman"))])


def compare_programs(run: Runners, rounds: int) -> None:
    print_head(["Program", "API", "libcomm", "Open MPI", "libcomm's time over Open MPI's"])
    for row in PROGRAMS:
        figures = in_turns(rounds, {"libcomm": partial(run.libcomm, row.work, row.api),
                                    "mpi": partial(run.open_mpi, row.work)})
        ratios = [ours / theirs for ours, theirs in zip(figures["libcomm"], figures["mpi"])]
        print_line([row.title, row.api, *(number(median(runs)) for runs in figures.values()), with_range(ratios)])


def print_times(title: str, figures: dict[str, list[float]], references: list[str]) -> None:
    print_head([title, "Seconds", *(f"Over {name}" for name in references)])
    for name, runs in figures.items():
        ratios = ([own / other for own, other in zip(runs, figures[reference])] for reference in references)
        print_line([name, with_range(runs), *map(with_range, ratios)])


def compare_streams(run: Runners, rounds: int) -> None:
    with TemporaryDirectory() as folder:
        job = LogJob(run.build, Path(folder), LOG_LINES)
        figures = in_turns(rounds, {
            "a plain loop": partial(job.peer, "loop"),
            "libcomm, 1 rank": partial(job.libcomm, 1),
            # In a virtual machine, the first run on two cores after a while on one is slow, whatever it is.
            "warm-up": partial(job.peer, "tbb"),
            "oneTBB, 2 threads": partial(job.peer, "tbb"),
            "libcomm, 2 ranks": partial(job.libcomm, 2)})
        del figures["warm-up"]
        print_times(f"Summing {LOG_LINES:,} lines of a log", figures, ["a plain loop", "oneTBB, 2 threads"])
        # One pass would be over before its second checkpoint.
        long_job = partial(job.libcomm, 2, copies=LOG_COPIES)
        figures = in_turns(rounds, {
            "no checkpoints": long_job,
            "one a second, in memory": partial(long_job, checkpoint_every="1s"),
            "one a second, on disk": partial(long_job, checkpoint_every="1s", has_state=True),
            # Their cost is below the noise, unless there are many.
            "twenty a second, on disk": partial(long_job, checkpoint_every="50ms", has_state=True)})
        print_times(f"That log {LOG_COPIES} times, on 2 ranks", figures, ["no checkpoints"])


def sweep(run: Runners, rounds: int, test: str, sizes: list[int]) -> Curves:
    curves: Curves = {}
    for size in sizes:
        work = Work(test, size)
        contestants: dict[str, Callable[[], float]] = {
            "libcomm, worker": partial(run.libcomm, work, "worker"), "libcomm, actors": partial(run.libcomm, work, "actor"),
            "Open MPI": partial(run.open_mpi, work), "UCX": partial(run.ucx, work)}
        if size <= MIB:  # a window of larger ones takes it minutes
            contestants["CAF middleman"] = partial(run.middleman, work)
        for name, runs in in_turns(rounds, contestants).items():
            curves.setdefault(name, []).append((size, median(runs)))
    return curves


def draw(run: Runners, rounds: int) -> None:
    target = run.build / "performance.svg"
    target.write_text(picture(sweep(run, rounds, "latency", [8 << 3 * step for step in range(7)]),
                              sweep(run, rounds, "bandwidth", [4 * KIB << 2 * step for step in range(7)])), "utf-8")
    print(f"\nThe plot is in {target}")


def show_spread(run: Runners, rounds: int) -> None:
    print_head(["Half a round trip of 8 B (µs)", "Median", "99th percentile"])
    for test, title in (("spread", "back to back"), ("wakeup", "after a pause of 10 ms")):
        runs = [run.survey(Work(test)) for _ in range(rounds)]
        print_line([title, *(number(median(each[name] for each in runs)) for name in ("median_us", "p99_us"))])


def show_growth(run: Runners, rounds: int) -> None:
    print_head(["Ranks", "Start to end (ms)", "MB of a rank", "Its descriptors", "MB of rank 0", "Its descriptors"])
    for ranks in (2, 16, 64, 256):
        start = median(run.libcomm(Work("start", ranks=ranks), "actor") for _ in range(rounds))
        sizes = run.survey(Work("footprint", ranks=ranks))
        names = ("mb", "descriptors", "rank_0_mb", "rank_0_descriptors")
        print_line([str(ranks), number(start), *(number(sizes[name]) for name in names)])


PARTS = {"table": compare_rows, "programs": compare_programs, "streams": compare_streams, "spread": show_spread,
         "growth": show_growth, "plot": draw}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N",
                        help="each figure is the median of N runs (3)")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; all by default")
    chosen = parser.parse_args()
    if unknown := set(chosen.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if ISOLATED not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvpe("unshare", ["unshare", "--net", *as_root, "sh", "-c", NETWORK, "sh", sys.executable, *sys.argv],
                   os.environ | {ISOLATED: "1", "PATH": os.environ["PATH"] + ":/usr/sbin"})
    for part in chosen.parts or PARTS:
        PARTS[part](Runners(chosen.build), chosen.rounds)


if __name__ == "__main__":
    main()
