"""The results as Markdown."""

import os
import re
import sqlite3
import statistics
from collections.abc import Iterator
from pathlib import Path

from contenders import PGCOPYDB
from engine_trials import MYDUMPER, PGLOADER
from goals import Goal, Row, is_lockstep
from rig import Figures, Rig
from trials import Outcome

# A row that failed has no outcomes.
Results = dict[Row, list[Outcome]]

FORMATS = {"seconds": "{:.2f} s", "p50": "p50 {:.2f} ms", "p99": "p99 {:.2f} ms",
           "busy": "{:.2f}% of a core", "rss": "{:.0f} MB", "pause": "{:.2f} s",
           "load": "load {:.2f} s", "verify": "verify {:.2f} s",
           "cpu": "{:.2f} s", "source": "{:.2f} s", "target": "{:.2f} s"}


def summarize(outcomes: list[Outcome]) -> Outcome:
    """The median of each figure, but the highest peak of memory."""
    def combine(name: str, figure: str) -> float:
        values = [outcome[name][figure] for outcome in outcomes]
        return max(values) if figure == "rss" else statistics.median(values)
    return {name: {figure: combine(name, figure) for figure in figures}
            for name, figures in outcomes[0].items()}


def show(figures: Figures, figure: str) -> str:
    return FORMATS[figure].format(figures[figure]) if figure in figures else ""


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def judge(goal: Goal, outcome: Outcome) -> list[str]:
    """The cells from the peer's name to the verdict."""
    ours = outcome[goal.ours][goal.figure]
    if goal.peer and goal.figure in outcome.get(goal.peer, {}):
        ratio = outcome[goal.peer][goal.figure] / ours
        cells = [goal.peer, show(outcome[goal.peer], goal.figure), f"{ratio:.2f}×"]
        if goal.bound:
            cells += [f"≥ {goal.bound:.2g}×", verdict(ratio >= goal.bound)]
        return cells
    if goal.bound and not goal.peer:
        return ["", "", "", "≤ " + FORMATS[goal.figure].format(goal.bound),
                verdict(ours <= goal.bound)]
    return []


def goal_lines(results: Results) -> Iterator[list[str]]:
    for row, outcomes in results.items():
        if not outcomes:
            yield [row.title, "**failed**"]
            continue
        outcome = summarize(outcomes)
        for goal in row.goals:
            yield [row.title, goal.ours, show(outcome[goal.ours], goal.figure),
                   *judge(goal, outcome)]


def cost_lines(results: Results) -> Iterator[list[str]]:
    for row, outcomes in results.items():
        for name, figures in summarize(outcomes).items() if outcomes else ():
            cells = [show(figures, key) for key in ("seconds", "cpu", "source", "target", "rss")]
            if is_lockstep(name) and "rss" in figures:
                cells += [f"≤ {row.memory_mb} MB", verdict(figures["rss"] <= row.memory_mb)]
            yield [row.name, name, *cells]


def print_table(heading: list[str], lines: Iterator[list[str]]) -> None:
    cells = [heading, *dict.fromkeys((*line, *[""] * (len(heading) - len(line))) for line in lines)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for line in (heading, ["-" * width for width in widths], *cells[1:]):
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |")
    print()


def print_report(rig: Rig, results: Results) -> None:
    print_table(["Work", "Run", "Result", "Peer", "Its result", "Ratio", "Goal", "Verdict"],
                goal_lines(results))
    print_table(["Row", "Run", "Time", "Its CPU", "Source's CPU", "Target's CPU", "Peak RSS",
                 "Goal", "Verdict"], cost_lines(results))
    versions = [rig.run([rig.options.binary, "--version"]), rig.run(["postgres", "--version"]),
                f"SQLite {sqlite3.sqlite_version}", rig.run(["sysbench", "--version"])]
    versions += rig.versions.values()
    for peer in PGCOPYDB, PGLOADER, MYDUMPER:
        if any(peer in outcome for outcomes in results.values() for outcome in outcomes):
            versions.append(rig.run([peer.split()[0], "--version"]))
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    repeats = max(map(len, results.values()), default=0)
    print("; ".join(version.splitlines()[0] for version in versions) + ".")
    print(f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else os.uname().machine}),",
          "shared by source, tool and target. A ratio is the peer's result over lockstep's.")
    for applies, remark in (
            (repeats > 1, f"Medians of {repeats} runs; memory is the highest."),
            (rig.options.scale != 1, f"Sizes are {rig.options.scale:g} times those named."),
            (rig.options.fast, "Backlogs were written by server-side loops."),
            (bool(rig.options.wrap), "lockstep's figures include the wrapping command.")):
        if applies:
            print(remark)
