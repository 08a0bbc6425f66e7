"""Writes x86-64 code that counts itself. csrc/counter/ puts it into the running program."""

from .bodies import Body, CannotInstrumentError, decode_function, decode_generated
from .objects import InstrumentedObject, instrument_file, instrument_generated
from .phases import mark_phase

__all__ = [
    "Body",
    "CannotInstrumentError",
    "InstrumentedObject",
    "decode_function",
    "decode_generated",
    "instrument_file",
    "instrument_generated",
    "mark_phase",
]
