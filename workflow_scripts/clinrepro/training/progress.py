"""Progress and time left, for a job's log."""

import time
from datetime import timedelta

REPORT_SECONDS = 60


class Progress:
    def __init__(self, total: int, done_earlier: int = 0, may_stop_early: bool = False) -> None:
        self.total, self.done_earlier, self.may_stop_early = total, done_earlier, may_stop_early
        self.started = self.reported = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self.reported > REPORT_SECONDS

    def report(self, done: int, text: str) -> None:
        self.reported = time.monotonic()
        spent = self.reported - self.started
        left = timedelta(seconds=round(spent / max(done - self.done_earlier, 1) * (self.total - done)))
        bound = "at most " if self.may_stop_early else ""
        print(
            f"{text} | {done / self.total:.0%} in {timedelta(seconds=round(spent))}, {bound}{left} left",
            flush=True,
        )
