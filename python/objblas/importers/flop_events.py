"""Flops from a CPU's events. perf and LIKWID give them the same names, but for case and dots."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..base.notices import warn

Flops = dict[str | None, float]  # by dtype; None where an event does not state one
Counts = Mapping[str, float | None]

# Intel counts instructions, a fused multiply-add twice. Each kind has so many lanes.
_WIDTHS = {"scalar": 0, "128b_packed": 128, "256b_packed": 256, "512b_packed": 512}
_PRECISIONS = {"double": ("fp64", 64), "single": ("fp32", 32)}
_KINDS = {
    f"{width}_{precision}": (dtype, max(1, size // bits))
    for precision, (dtype, bits) in _PRECISIONS.items()
    for width, size in _WIDTHS.items()
}
_PAIRS = {
    "scalar": ("scalar_single", "scalar_double"),
    "4_flops": ("128b_packed_single", "256b_packed_double"),
    "8_flops": ("256b_packed_single", "512b_packed_double"),
}
INTEL_EVENTS = [f"fp_arith_inst_retired.{kind}" for kind in _KINDS]
# From Sapphire Rapids on, halves have events of their own.
_HALF_LANES = {f"{width}_half": max(1, size // 16) for width, size in _WIDTHS.items()}
_HALF_EVENT = re.compile(r"fp_arith_inst_retired2_((?:complex_)?scalar_half|\d+b_packed_half)")

# AMD counts flops. Any one of these sets of events makes a whole count.
_OPERATIONS = ("add_sub", "mult", "div")
_AMD_SETS: list[tuple[str | None, tuple[str, ...]]] = [
    *(
        (dtype, names)
        for dtype, long, short in (("fp64", "double", "dp"), ("fp32", "single", "sp"))
        for names in (
            (f"{long}_all",),
            (f"scalar_{long}", f"packed_{long}"),
            (f"all_{short}_scalar", f"all_{short}_packed"),
            tuple(f"{short}_{operation}" for operation in (*_OPERATIONS, "mult_add")),
        )
    ),
    (None, ("all",)),
    (None, (*_OPERATIONS, "mac")),
]
AMD_EVENTS = ["fp_ret_sse_avx_ops.all"]

# Arm counts flops, but those of SVE as if a vector had 128 bits.
_ARM_TYPES = {"dp_": "fp64", "sp_": "fp32", "hp_": "fp16", "": None}
ARM_EVENTS = ["fp_fixed_ops_spec", "fp_scale_ops_spec"]

_VENDORS = {
    "intel": re.compile(r"fp_arith_(?:inst|ops)_retired_(\w+)"),
    "amd": re.compile(r"(?:fp_ret_sse_avx_ops|retired_sse_avx_flops)_(\w+?)(?:_flops)?"),
    "arm": re.compile(r"fp_((?:[dsh]p_)?(?:fixed|scale))_ops_spec"),
}


_SOUNDS_LIKE_FLOPS = re.compile(r"fp_(arith|ret|ops|comp_ops)|flop|amx_ops|simd_fp|fp_\w+_ops_spec")
_KNOWN_PARTS = {
    "intel": {*_KINDS, *_PAIRS, "vector"},  # the last only sums the packed ones
    "amd": {name for _, names in _AMD_SETS for name in names},
    "arm": {prefix + kind for prefix in _ARM_TYPES for kind in ("fixed", "scale")},
}


class Counted(NamedTuple):
    flops: Flops  # empty if the events make no whole count
    missing: list[str]  # events, as perf names them
    remark: str = ""


def is_flop_event(name: str) -> bool:
    return any(form.fullmatch(_plain(name)) for form in (*_VENDORS.values(), _HALF_EVENT))


def count_flops(events: Counts, sve_bits: int | None) -> Counted | None:
    """None if there is no flop event at all. A count of None is one that was not taken."""
    if unknown := [name for name, count in events.items() if count and _is_unknown(name)]:
        warn(f"{', '.join(unknown)} may count flops, but is not known here, and is left out")
    counted = _of_a_vendor(events, sve_bits)
    halves = {x[1]: n for name, n in events.items() if (x := _HALF_EVENT.fullmatch(_plain(name)))}
    if not halves:
        return counted
    counted = counted or Counted({}, [])
    if missing := [f"fp_arith_inst_retired2.{x}" for x in _HALF_LANES if halves.get(x) is None]:
        return Counted({} if any(halves.values()) else counted.flops, [*counted.missing, *missing])
    flops = sum(_HALF_LANES.get(kind, 2) * (count or 0) for kind, count in halves.items())
    return counted if counted.missing else counted._replace(flops=counted.flops | {"fp16": flops})


def _is_unknown(name: str) -> bool:
    name = _plain(name)
    known = (
        x[1] in _KNOWN_PARTS[vendor]
        for vendor, form in _VENDORS.items()
        if (x := form.fullmatch(name))
    )
    return bool(_SOUNDS_LIKE_FLOPS.search(name)) and not (any(known) or _HALF_EVENT.fullmatch(name))


def _of_a_vendor(events: Counts, sve_bits: int | None) -> Counted | None:
    for vendor, form in _VENDORS.items():
        own = {found[1]: n for name, n in events.items() if (found := form.fullmatch(_plain(name)))}
        if own and vendor == "arm":
            return _arm(own, sve_bits)
        if own:
            return _intel(own) if vendor == "intel" else _amd(own)
    return None


def _plain(name: str) -> str:
    return name.lower().replace(".", "_")


def _intel(counts: Counts) -> Counted:
    taken = {name: count for name, count in counts.items() if count is not None}
    covered, flops = set(taken) & set(_KINDS), Flops()
    for kind in sorted(covered):
        dtype, lanes = _KINDS[kind]
        flops[dtype] = flops.get(dtype, 0) + lanes * taken[kind]
    for name, pair in _PAIRS.items():
        if name in taken and not covered.issuperset(pair):
            rest = taken[name] - sum(taken.get(kind, 0) for kind in pair)
            flops[None] = flops.get(None, 0) + _KINDS[pair[0]][1] * max(0, rest)
            covered.update(pair)
    # A precision counts only with all its widths. But most CPUs have no event for 512 bits.
    touched = {_KINDS[kind][0] for kind in covered | (set(counts) & set(_KINDS))} or {"fp64"}
    absent = [kind for kind in _KINDS if _KINDS[kind][0] in touched and kind not in covered]
    missing = [kind for kind in absent if "512" not in kind or kind in counts]
    if missing:
        return Counted({}, [f"fp_arith_inst_retired.{kind}" for kind in missing])
    remark = "No 512-bit events were counted. If the CPU has AVX-512, its flops are left out."
    return Counted(flops, [], remark if absent else "")


def _amd(counts: Counts) -> Counted:
    flops = Flops()
    for dtype, names in _AMD_SETS:
        found = [count for name in names if (count := counts.get(name)) is not None]
        if len(found) == len(names):
            flops.setdefault(dtype, sum(found))
    return Counted(_counted_once(flops), [] if flops else AMD_EVENTS)


def _arm(counts: Counts, sve_bits: int | None) -> Counted:
    flops, missing = Flops(), []
    for prefix, dtype in _ARM_TYPES.items():
        fixed, scaled = counts.get(f"{prefix}fixed"), counts.get(f"{prefix}scale")
        if scaled and not sve_bits:
            warn("SVE's flops depend on the width of its vectors; give that with `sve_bits`")
            return Counted({}, [])
        if fixed is not None and scaled is not None:
            flops[dtype] = fixed + scaled * (sve_bits or 128) // 128
        elif {f"{prefix}fixed", f"{prefix}scale"} & set(counts):
            missing.append(f"fp_{prefix}{'fixed' if fixed is None else 'scale'}_ops_spec")
    remark = "Arm's events count speculative work too, so its flops may be a little high."
    return Counted({}, missing) if missing else Counted(_counted_once(flops), [], remark)


def _counted_once(flops: Flops) -> Flops:
    """An event for all precisions includes the flops of those that have their own."""
    if None not in flops:
        return flops
    stated = sum(count for dtype, count in flops.items() if dtype)
    return flops | {None: max(0, flops[None] - stated)}
