#!/usr/bin/env python3
"""The part of ops/bench/run that times jobs. That has started the cluster."""

import argparse
import collections
import contextlib
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ["PEERS"])
WORDS = PEERS / "words.txt"

# Each one's arguments, and the least ratio to Spark's speed that it should have.
TIMED = {
    "group-by-test": ([100, 10_000, 1000, 36], 4),
    "word-count": ([WORDS], 4),
    "sort": ([20, 500_000, 20], 5),
    "page-rank": ([500_000, 10, 10, 8], 12),
    "logistic-regression": ([4_000_000, 10, 100, 8], 4),
    "tasks": ([10_000], 50),
    "jobs": ([1000], 30),
    "chain": ([300], 20),
}
BY_HAND = list(TIMED)[:5]
# An example, its arguments at two sizes, and how many times the work the second is. The larger
# data keeps the size of a partition.
GROWTH = [
    ("group-by-test", TIMED["group-by-test"][0], [1000, 10_000, 1000, 360], 10),
    ("word-count", [WORDS], [WORDS] * 10, 10),
    ("sort", TIMED["sort"][0], [200, 500_000, 200], 10),
    ("page-rank", TIMED["page-rank"][0], [5_000_000, 10, 10, 80], 10),
    ("logistic-regression", TIMED["logistic-regression"][0], [40_000_000, 10, 100, 80], 10),
    ("group-by-test", [500, 500, 100, 500], [2000, 2000, 100, 2000], 16),
    ("tasks", [10_000], [1_000_000], 100),
]


@dataclass
class Run:
    answer: str
    # What the program's own clock gave, once for each time that it ran the workload.
    seconds: list[float]
    wall: float
    stderr: str
    # For each process: its most resident memory in megabytes, and whether it is Bobbin's driver.
    peaks: dict[int, tuple[float, bool]]

    @property
    def megabytes(self):
        return sum(peak for peak, _ in self.peaks.values())


def note_peaks(roots, peaks):
    """Of these processes and their descendants. Any may end at any moment."""
    children = collections.defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            stat = Path(f"/proc/{pid}/stat").read_text()
            children[int(stat.rpartition(")")[2].split()[1])].append(int(pid))
    family = list(roots)
    for pid in family:
        family += children[pid]
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            threads = Path(f"/proc/{pid}/task").glob("*/comm") if "run-example" in status else []
            drives = any("bobbin driver" in thread.read_text() for thread in threads)
            if peak := re.search(r"VmHWM:\s*(\d+)", status):
                peaks[pid] = (int(peak[1]) * 1024 / 1e6, drives or peaks.get(pid, (0, False))[1])


def run(command, watch_every=1, beside=(), **variables):
    """Runs a command. Every so many seconds it looks at its memory, and at those processes'."""
    peaks, ended = {}, threading.Event()

    def watch():
        while not ended.wait(watch_every):
            note_peaks([process.pid, *beside], peaks)

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began, words = time.monotonic(), [str(word) for word in command]
        process = subprocess.Popen(words, stdout=out, stderr=err, env=os.environ | variables)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        process.wait()
        wall = time.monotonic() - began
        ended.set()
        watcher.join()
        out.seek(0), err.seek(0)
        answer, said = out.read(), err.read()
    if process.returncode:
        sys.exit(f"error: {' '.join(words)} failed:\n{said}")
    seconds = [float(it) for it in re.findall(r"^seconds (\S+)", said, re.MULTILINE)]
    return Run(answer, seconds, wall, said, peaks)


def bobbin(name, args, watch_every=1, flags=()):
    command = ["app-master", "--deploy-mode=cluster", *flags, options.example, name, *args]
    return run(command, watch_every, [int(pid) for pid in options.daemons.split()])


def spark(mode, name, args, repeat=1):
    return run([HERE / "spark", mode, name, *args], REPEAT=str(repeat))


def agree(name, *runs):
    answers = {it.answer for it in runs}
    if len(answers) > 1:
        sys.exit(f"error: the answers to {name} differ:\n" + "--\n".join(answers))


def median(runs):
    return statistics.median(it.seconds[0] for it in runs)


def row(first, *cells):
    print(f"{first:<22}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def compare(name):
    """Prints a workload's row, and gives its ratio."""
    args, floor = TIMED[name]
    theirs = spark("standalone", name, args, repeat=3)
    # Every timed run is looked at once a second. Short ones need a closer look, which is not timed.
    watched = bobbin(name, args, watch_every=0.002)
    ours = [bobbin(name, args) for _ in range(3)]
    paces = [0.02, 1, 1, 1] if name in BY_HAND else []
    hand = [run([PEERS / "by_hand", name, *args], pace) for pace in paces]
    agree(name, theirs, watched, *ours, *hand)
    best, ratio = min(theirs.seconds), min(theirs.seconds) / median(ours)
    times = [f"{best:.3f}", f"{median(ours):.4f}", f"{median(hand[1:]):.3f}" if hand else ""]
    sizes = [f"{it.megabytes:.0f}" for it in [theirs, watched, *hand[:1]]]
    row(name, *times, f"{ratio:.1f}", floor, *sizes)
    if name == "chain":
        filed = [bobbin(name, args, flags=["--carried-shuffle=0"]) for _ in range(3)]
        agree(name, theirs, *filed)
        row("  none carried", "", f"{median(filed):.4f}", "", f"{best / median(filed):.1f}")
    return ratio


def submit_to_exit():
    theirs = [spark("local", "pi", [1]) for _ in range(3)]
    watched, ours = bobbin("pi", [1], watch_every=0.002), [bobbin("pi", [1]) for _ in range(3)]
    agree("pi", watched, *theirs, *ours)
    best = min(float(re.search(r"submit-to-exit (\S+)", it.stderr)[1]) for it in theirs)
    wall = statistics.median(it.wall for it in ours)
    sizes = [f"{it.megabytes:.0f}" for it in [theirs[0], watched]]
    row("pi 1, submit to exit", f"{best:.3f}", f"{wall:.4f}", "", f"{best / wall:.1f}", 30, *sizes)


def join_dag():
    agree("join-dag", spark("standalone", "join-dag", []), bobbin("join-dag", []))
    row("join-dag", "agrees")


def growth():
    print()
    row("growth", "work", "small, s", "large, s", "time", "all, MB", "driver, MB")
    for name, small, large, work in GROWTH:
        before = [bobbin(name, small) for _ in range(3)]
        after = bobbin(name, large)
        watched = bobbin(name, large, watch_every=0.002) if name == "tasks" else after
        # Most begin by counting their records. The others' answers are checked by hand.
        counts = [re.match(r"[a-z]+ (\d+)\n", it.answer) for it in [before[0], after]]
        if counts[0] and int(counts[1][1]) != work * int(counts[0][1]):
            sys.exit(f"error: {name} has lost count:\n{after.answer}")
        driver = max((peak for peak, drives in watched.peaks.values() if drives), default=math.nan)
        small_time, large_time = median(before), after.seconds[0]
        times = [f"{small_time:.4f}", f"{large_time:.3f}", f"x {large_time / small_time:.1f}"]
        label = "2000 by 2000 shuffle" if work == 16 else name
        row(label, f"x {work}", *times, f"{watched.megabytes:.0f}", f"{driver:.0f}")
        if not counts[0]:
            hand = [run([PEERS / "by_hand", name, *args]) for args in [small, large]]
            agree(name, after, hand[1])
            first, second = (it.seconds[0] for it in hand)
            row("  by hand", f"x {work}", f"{first:.4f}", f"{second:.3f}", f"x {second / first:.1f}")


def prepare():
    if {"word-count", "growth"} & set(parts) and not WORDS.exists():
        run([HERE / "make-text", f"{WORDS}.new", 500])
        os.rename(f"{WORDS}.new", WORDS)
    if {*BY_HAND, "growth"} & set(parts):
        run(["rustc", "-O", "--edition=2024", "-o", PEERS / "by_hand", HERE / "by_hand.rs"])


PARTS = [*TIMED, "pi", "join-dag", "growth", "daemons"]
parser = argparse.ArgumentParser(prog="ops/bench/run", add_help=False)
parser.add_argument("--parts", action="store_true", help=argparse.SUPPRESS)
parser.add_argument("--example", help=argparse.SUPPRESS)
parser.add_argument("--daemons", help=argparse.SUPPRESS)
parser.add_argument("names", nargs="*", metavar="PART", help=", ".join(PARTS))
options = parser.parse_args()
parts = options.names or PARTS
if not set(parts) <= set(PARTS):
    parser.error(f"the parts are {', '.join(PARTS)}")
if options.parts:
    sys.exit(print(*parts))

prepare()
if set(parts) - {"growth", "daemons"}:
    seconds, sizes = [[f"{who}, {unit}" for who in ["Spark", "Bobbin", "hand"]] for unit in ["s", "MB"]]
    row("workload", *seconds, "ratio", "floor", *sizes)
ratios = [compare(name) for name in TIMED if name in parts]
if len(ratios) == len(TIMED):
    row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}")
for name, measure in [("pi", submit_to_exit), ("join-dag", join_dag), ("growth", growth)]:
    if name in parts:
        measure()
