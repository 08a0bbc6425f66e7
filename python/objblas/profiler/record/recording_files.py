"""A recording as a JSON document."""

import json
from collections.abc import Sequence

import msgspec

from ...base.documents import VERSIONS, check_version, parse_object, read_document
from .recording import Recording


def recording_text(recording: Recording) -> str:
    document = {"format_version": VERSIONS["recording"], "recording": recording}
    return json.dumps(msgspec.to_builtins(document), separators=(",", ":")) + "\n"


def load_recording(path: str) -> Recording:
    document = parse_object(read_document(path, 2**62), path, dict)
    check_version("recording", document["format_version"], path)
    try:
        recording = msgspec.convert(document["recording"], Recording, str_keys=True)
        _check_references(recording)
    except (msgspec.ValidationError, ValueError) as error:
        raise ValueError(f"{path} is a damaged recording: {error}") from None
    return recording


def _check_references(recording: Recording) -> None:
    samples, functions = recording.samples, recording.functions
    columns = (samples.place, samples.thread, samples.end_microseconds, samples.cpu_microseconds)
    if len(set(map(len, columns))) > 1:
        raise ValueError("its samples' lists differ in length")
    if recording.timed.seconds <= 0 or min(samples.cpu_microseconds, default=1) <= 0:
        raise ValueError("it has a time that is not above zero")
    named = [x for place in samples.places for x in (place.function, place.calling_function) if x]
    references: dict[str, tuple[list[int], Sequence[object]]] = {
        "place": (samples.place, samples.places),
        "function": (named, functions),
        "file": ([function.file for function in functions], recording.files),
        "sample": ([snapshot.sample for snapshot in samples.snapshots], samples.place),
    }
    for kind, (numbers, things) in references.items():
        if numbers and not 0 <= min(numbers) <= max(numbers) < len(things):
            raise ValueError(f"it refers to a {kind} that it does not have")
