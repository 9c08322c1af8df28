"""Shows how a build goes: a bar on a terminal, and plain lines anywhere else."""

import contextlib
import time
from collections.abc import Sequence

from rich.progress import BarColumn, Progress, TextColumn

from seqmill.building.freshness import Verdict
from seqmill.cli.terminal import console, say
from seqmill.pipelines import BuildObserver

_SECONDS_BETWEEN_LINES = 5
_REASONS_SHOWN = 3


class BuildDisplay(BuildObserver, contextlib.AbstractContextManager):
    def __init__(self) -> None:
        self.total = 0
        self._started = self._last_line = time.monotonic()
        self._console = console(stderr=True)
        self._bar = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True
        )
        self._task = self._bar.add_task("")

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def planned(self, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            name, reasons = verdict.plan.task.name, verdict.reasons
            if reasons:
                self.total += verdict.plan.size
                more = f"; and {len(reasons) - _REASONS_SHOWN} more" * (
                    len(reasons) > _REASONS_SHOWN
                )
                say(f"{name}: to build, because {'; '.join(reasons[:_REASONS_SHOWN])}{more}")
                for note in verdict.plan.task.source.notes():
                    say(f"{name}: note: {note}")
                for feature, each in verdict.plan.task.output_features.items():
                    if tokens := each.note():
                        say(f"{name}: {feature} has {tokens}")
            else:
                say(f"{name}: up to date")

    def preparing(self, work: str) -> None:
        say(work)

    def resuming(self, task: str, units: int, outdated_by: Sequence[str]) -> None:
        work = f"{units:,} finished unit{'s' * (units > 1)} of an interrupted build"
        if outdated_by:
            say(f"{task}: not reusing {work}, because {outdated_by[0]}")
        else:
            say(f"{task}: reusing {work}")

    def progressed(self, input_bytes: int) -> None:
        now = time.monotonic()
        if not input_bytes:
            self._started = now  # start-up would spoil the rate
        status = self._status(input_bytes, now - self._started)
        if self._console.is_terminal:
            self._bar.update(
                self._task, completed=input_bytes, total=self.total, description=status
            )
            self._bar.start()
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            say(status, stderr=True)

    def _status(self, done: int, seconds: float) -> str:
        if not done or not seconds:
            return "starting"
        rate = done / seconds
        # The size of compressed input is a guess, so it can be passed.
        left = f"{(self.total - done) / rate:.0f} s left" if done < self.total else "finishing"
        total = max(done, self.total)
        return f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB, {rate / 1e6:.1f} MB/s, {left}"
