"""One measurement while it is being made: its parts are filled in one after another."""

from dataclasses import dataclass, field

from .parts import Configuration, Findings, Origin, Scores, Timing, WorkCounts
from .row import Row, row_from
from .scores import by_level, level_columns


@dataclass
class Measurement:
    configuration: Configuration
    counts: WorkCounts = WorkCounts()
    timing: Timing = Timing()
    scores: Scores = Scores()
    findings: Findings = Findings()
    origin: Origin = Origin()
    doubt: str | None = None  # why it should not be trusted
    type_shares: dict[str, float] = field(default_factory=dict)  # of its counted operations

    @property
    def threads(self) -> int:
        return self.configuration.threads or 1

    def row(self) -> Row:
        """Flat, with the rates and intensities that follow from its counts and its time."""
        flops, moved, seconds = self.counts.flops, self.counts.bytes, self.timing.seconds
        columns = vars(self.configuration) | vars(self.counts) | vars(self.timing)
        columns |= vars(self.scores) | vars(self.findings) | vars(self.origin)
        if shape := self.configuration.shape:
            columns |= {name: shape.get(name) for name in "mnk"}
        if flops is not None:
            traffic = by_level(self.counts, "bytes{}")
            columns |= level_columns("oi{}", {x: flops / n for x, n in traffic.items() if n})
            columns["gflops"] = flops / seconds / 1e9 if seconds else None
        columns["gbs"] = moved / seconds / 1e9 if moved is not None and seconds else None
        return row_from(columns | {"doubt": self.doubt})
