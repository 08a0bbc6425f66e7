"""The devices that the model knows, as text."""

from collections.abc import Iterable, Mapping

from ...base.text import bullets, facts, paragraph, table
from ...model.levels import GPU_LEVELS, Level
from ...model.presets import UNITS, Preset


def presets_text(presets: Iterable[Preset]) -> str:
    rows = [(x.name, x.description, _peak(x, "fp16"), _rate(x, Level.DRAM)) for x in presets]
    hint = "`objblas presets NAME` shows one, with its sources. `host` is this machine."
    return table(("Preset", "Device", "fp16 TFLOP/s", "DRAM GB/s"), rows) + f"\n\n{hint}"


def _peak(preset: Preset, dtype: str, unit: str = "matrix") -> str:
    peak = preset.peak_tflops.get(dtype, {}).get(unit)
    return f"{peak:.5g}" if peak else "-"


def _rate(preset: Preset, level: Level) -> str:
    rate = preset.bandwidth_gbs.get(level)
    return f"{rate:.6g}" if rate else "unknown"


def preset_text(preset: Preset) -> str:
    levels = [x for x in reversed(Level) if x in GPU_LEVELS or x in preset.bandwidth_gbs]
    pairs = [(f"{level.name} GB/s", _rate(preset, level)) for level in levels]
    pairs += [(f"{unit.title()} clock", f"{mhz:g} MHz") for unit, mhz in preset.clock_mhz.items()]
    pairs.append(("Memory", f"{preset.memory_gib:g} GiB" if preset.memory_gib else "unknown"))
    if preset.llc_mib:
        pairs.append(("LLC size", f"{preset.llc_mib:g} MiB"))
    if preset.link:
        pairs.append(("Link GB/s", f"{preset.link.gbs:g} from each device"))
    pairs.append(("Expected times", preset.calibration.source if preset.calibration else "none"))
    if units := preset.units:
        each = f"{units.registers_kib} KiB of registers and {units.shared_kib} KiB of shared memory"
        pairs.append(("Multiprocessors", f"{units.count}, each with {each}"))
    if preset.mma_atom:
        pairs.append(("MMA atom", " x ".join(map(str, preset.mma_atom))))
    peaks = [
        (dtype, *(_peak(preset, dtype, unit) for unit in UNITS)) for dtype in preset.peak_tflops
    ]
    return "\n\n".join(
        [
            paragraph(f"{preset.name}: {preset.description}") + "\n" + facts(pairs),
            table(("Dense TFLOP/s", *map(str.title, UNITS)), peaks),
            bullets("Sources", preset.sources),
        ]
    )


def fit_text(held_out: Mapping[str, tuple[int, float, float | None]]) -> str:
    rows = [
        (kind, count, f"{error:.1%}", "-" if in_range is None else f"{in_range:.0%}")
        for kind, (count, error, in_range) in held_out.items()
    ]
    headings = ("Kind", "Rows", "Median error", "In the range")
    return f"On the third of the shapes that were not fitted:\n{table(headings, rows)}"
