"""rocprof's and rocprof-compute's counter files, wide or long: a row for each dispatch.

The formulas are those of rocprof-compute's roofline. Of those for flops, only that for fp64 vectors
is confirmed on a real file.
"""

import re
from dataclasses import dataclass, field

from ..base.notices import note, warn
from ..base.sheets import Sheet, find_sheet
from ..model.levels import Level
from ..results.files.cells import unguard
from .flop_events import Flops
from .launches import Launch, warn_about_missing_counters

_NAMES, _NUMBERS = ("kernel_name", "kernelname"), ("dispatch_id", "index")
_SPANS = (("start_timestamp", "end_timestamp"), ("beginns", "endns"))
_WAVE = 64  # lanes of an instruction
_MATRIX_OPERATIONS = 512  # what one count of MOPS stands for
_VECTOR = {
    dtype: {
        f"SQ_INSTS_VALU_{name}_{suffix}": 1 + (name == "FMA")
        for name in ("ADD", "MUL", "FMA", "TRANS")
    }
    for dtype, suffix in (("fp64", "F64"), ("fp32", "F32"), ("fp16", "F16"))
}
_MATRIX = {
    f"SQ_INSTS_VALU_MFMA_MOPS_{suffix}": dtype
    for suffix, dtype in {
        **{"F64": "fp64", "F32": "fp32", "F16": "fp16", "BF16": "bf16"},
        **{"XF32": "tf32", "F8": "fp8", "I8": "int8"},  # not on every GPU, nor in every profile
        "F6F4": "fp4",  # the two have one counter, and one peak
    }.items()
}
_USUAL_MATRIX = list(_MATRIX)[:4]
_L2_REQUESTS = ("READ", "WRITE", "ATOMIC_WITH_RET", "ATOMIC_WITHOUT_RET")
Formula = dict[str, int]  # each counter's weight
# A write has 32 bytes or 64. A read has 64, but for those of 32 and, from MI300 on, of 128.
_FABRIC = {"RDREQ_sum": 64, "RDREQ_32B_sum": -32, "WRREQ_sum": 32, "WRREQ_64B_sum": 32}
_BYTES: dict[Level, list[Formula]] = {
    Level.DRAM: [
        {f"TCC_EA_{name}": weight for name, weight in _FABRIC.items()},
        *(
            {**{f"TCC_EA0_{name}": weight for name, weight in _FABRIC.items()}, wide: 64}
            for wide in ("TCC_EA0_RDREQ_128B_sum", "TCC_BUBBLE_sum")
        ),
        {"FETCH_SIZE": 1024, "WRITE_SIZE": 1024},
        {"FetchSize": 1024, "WriteSize": 1024},
    ],
    Level.LLC: [{f"TCP_TCC_{kind}_REQ_sum": 64 for kind in _L2_REQUESTS}],
    Level.L1: [{"TCP_TOTAL_CACHE_ACCESSES_sum": 64}],
}
_FORMULAS = [*_VECTOR.values(), *(one for each in _BYTES.values() for one in each)]
_KNOWN = {name.lower(): name for name in (*_MATRIX, *(name for one in _FORMULAS for name in one))}
_COMMAND = (
    "rocprof-compute profile -n NAME --roof-only -- ./your-program  (then import the files"
    " results_*.csv or results_*.csv.gz under workloads/NAME; older versions write pmc_perf.csv)"
)
_FROM_MI300_ON = (
    "TCC_EA0_",
    "TCC_BUBBLE",
    "SQ_INSTS_VALU_MFMA_MOPS_F8",
    "SQ_INSTS_VALU_MFMA_MOPS_XF32",
)
_PACKED = "a packed fp32 or fp16 instruction counts once, so the flops may be up to twice as many"


@dataclass
class _Dispatch:
    name: str
    number: int | None
    seconds: float | None
    counters: dict[str, float] = field(default_factory=dict)


def read(text: str, path: object) -> list[_Dispatch] | None:
    def is_header(names: set[str]) -> bool:
        return (
            bool(names.intersection(_NAMES) and names.intersection(_NUMBERS)) and "id" not in names
        )

    sheet = find_sheet(text, path, is_header, "kernel")
    if sheet is None:
        return None
    wide = [column for column in sheet.columns if column in _KNOWN]
    dispatches: dict[object, _Dispatch] = {}
    for line, cells in sheet.records(ragged=True):
        name, number = (next(filter(None, map(cells.get, keys)), "") for keys in (_NAMES, _NUMBERS))
        if not (name and re.fullmatch(r"[\d.,]+", number)):
            continue  # the program's own output
        span = next(
            (tuple(cells.get(end, "") for end in pair) for pair in _SPANS if pair[0] in cells), ()
        )
        if (key := (name, number, span, "counter_name" in cells or line)) not in dispatches:
            launch = sheet.number(line, "the dispatch", number, whole=True)
            dispatches[key] = _Dispatch(
                unguard(name), int(launch or 0), _seconds(sheet, line, span)
            )
        readings = [(column, cells.get(column, "")) for column in wide]
        readings.append((cells.get("counter_name", "").lower(), cells.get("counter_value", "")))
        counters = dispatches[key].counters
        for counter, cell in ((_KNOWN[name], cell) for name, cell in readings if name in _KNOWN):
            if (value := sheet.number(line, counter, cell)) is not None:
                if value < 0:
                    raise sheet.problem(line, f"{counter} is negative")
                counters[counter] = counters.get(counter, 0) + value  # a line for each instance
    return list(dispatches.values())


def _seconds(sheet: Sheet, line: int, span: tuple[str, ...]) -> float | None:
    start, end = [sheet.number(line, "a timestamp", cell, whole=True) for cell in span] or [
        None
    ] * 2
    if start is None or end is None or end <= start:
        return None
    if any("e" in cell.lower() for cell in span):
        raise sheet.problem(
            line, "its timestamps were rounded, as by a spreadsheet; use the original"
        )
    return (end - start) / 1e9


def finish(found: list[_Dispatch], sve_bits: int | None) -> list[Launch]:
    """Counters come in passes, a file each. A pass that brings no new ones is another run."""
    dispatches, latest = [], dict[object, _Dispatch]()
    for own in found:
        earlier = latest.get((own.name, own.number))
        if earlier and not (own.counters and own.counters.keys() <= earlier.counters.keys()):
            earlier.counters = own.counters | earlier.counters
            earlier.seconds = earlier.seconds or own.seconds
        else:
            dispatches.append(own)
            latest[own.name, own.number] = own
    launches, missing = [], list[str]()
    for own in dispatches:
        launch = Launch(own.name, own.number, own.seconds)
        if own.seconds is None:
            missing.append("timestamps")
        for level, formulas in _BYTES.items():
            # The formula that the file comes nearest to says what is missing.
            formula = max(
                formulas, key=lambda one: sum(map(own.counters.__contains__, one)) / len(one)
            )
            missing += (lacking := [name for name in formula if name not in own.counters])
            if not lacking:
                launch.traffic[level] = max(0, round(_weighed(own, formula)))
        if Level.LLC in launch.traffic:
            launch.traffic[Level.LLC] += round(_wider_reads(own))
        missing += _count_flops(own, launch)
        launches.append(launch)
    warn_about_missing_counters(missing, _COMMAND)
    if any(launch.unit == "matrix" for launch in launches):
        note("The matrix flops follow AMD's formula, which is not yet confirmed on a real file.")
    return launches


def _wider_reads(own: _Dispatch) -> float:
    """From MI300 on, a read of L2 has 128 bytes, not 64. Other counters' names tell the GPU."""
    if any(name.startswith(_FROM_MI300_ON) for name in own.counters):
        return 64 * own.counters["TCP_TCC_READ_REQ_sum"]
    if not any(name.startswith("TCC_EA_") for name in own.counters):
        warn("no counter tells the GPU, so a read of L2 is taken as 64 bytes. MI300's has 128")
    return 0


def _weighed(own: _Dispatch, formula: Formula) -> float:
    return sum(weight * own.counters[name] for name, weight in formula.items())


def _count_flops(own: _Dispatch, launch: Launch) -> list[str]:
    """Returns the counters that are missing. Half of a precision spoils the sum."""
    have = own.counters.keys()
    begun = [formula for formula in _VECTOR.values() if have & formula.keys()]
    missing = [
        name
        for formula in (*_VECTOR.values(), _USUAL_MATRIX)
        for name in formula
        if name not in have
    ]
    flops: Flops = {
        dtype: round(_WAVE * _weighed(own, formula))
        for dtype, formula in _VECTOR.items()
        if have >= formula.keys()
    }
    if len(flops) < len(begun):
        return missing
    on_matrix = {
        dtype: _MATRIX_OPERATIONS * own.counters[name]
        for name, dtype in _MATRIX.items()
        if name in have
    }
    may_be_packed = flops.get("fp32", 0) + flops.get("fp16", 0)
    mostly_matrix = sum(on_matrix.values()) > sum(flops.values())
    for dtype, count in on_matrix.items():
        flops[dtype] = flops.get(dtype, 0) + round(count)
    if any(flops.values()) or not missing:
        launch.flops, launch.unit = flops, "matrix" if mostly_matrix else "vector"
        if not have >= set(_USUAL_MATRIX):
            launch.doubt = "matrix work was not all counted, so the flops may be far too few"
        elif may_be_packed > 0.05 * sum(flops.values()):
            launch.doubt = _PACKED
        if launch.doubt:
            warn(launch.doubt)
    return missing
