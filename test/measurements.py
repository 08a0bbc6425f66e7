"""Rows whose figures are given, with the rates and scores that follow from them."""

from dataclasses import fields

from objblas.results.measurement import Measurement
from objblas.results.parts import Configuration, Origin, Timing, WorkCounts
from objblas.results.scores import roofline_scores


def measurement(**columns):
    def part(kind):
        return kind(**{x.name: columns[x.name] for x in fields(kind) if x.name in columns})

    return Measurement(part(Configuration), part(WorkCounts), part(Timing), origin=part(Origin))


def rated(**columns):
    return measurement(**columns).row()


def scored(peak, bandwidths, **columns):
    found = measurement(**columns)
    found.scores = roofline_scores(found.counts, found.timing.seconds, peak, bandwidths, "given")
    return found.row()
