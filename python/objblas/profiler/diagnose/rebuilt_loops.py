"""Holds a remedy of flags to the code that a private build with them gave the loop."""

from collections.abc import Callable

from ...results.findings import BuildCheck, Finding, RemedyName
from ..recording.rebuilds import LoopCode
from .diagnosis import Diagnosis

# Whether the new code has what the remedy promised. The number is the bytes of the old vectors.
CHECKED_REMEDIES: dict[RemedyName, Callable[[LoopCode, int], bool]] = {
    RemedyName.WIDER_VECTORS: lambda code, old: code.vector_bytes > old,
    RemedyName.WIDEST_VECTORS: lambda code, old: code.vector_bytes > old,
    RemedyName.TARGET_WITH_FMA: lambda code, _: code.has_fused,
    RemedyName.CONTRACTION: lambda code, _: code.has_fused,
    RemedyName.NO_GATHERS: lambda code, _: not code.has_gathers,
    RemedyName.VECTOR_MATH: lambda code, _: code.has_vector_math,
    RemedyName.VECTOR_ROOTS: lambda code, _: code.vector_bytes > 0,
    RemedyName.SIMD: lambda code, _: code.vector_bytes > 0,
}
_WITH_A_DIRECTIVE = (RemedyName.SIMD, RemedyName.VECTOR_ROOTS)


def checked(finding: Finding, diagnosis: Diagnosis) -> Finding:
    """Flags that failed are withdrawn, unless they go with a directive, which was not tried."""
    remedy = finding.remedy
    if not remedy or remedy.name not in CHECKED_REMEDIES:
        return finding
    key = diagnosis.region.part.location, remedy.flags
    rebuild = next((each for each in diagnosis.recording.rebuilds if each[:2] == key), None)
    if not rebuild:
        return finding
    old_bytes = (diagnosis.measurement.counts.vector_bits or 0) // 8
    has_worked = CHECKED_REMEDIES[remedy.name](rebuild.code, old_bytes)
    check = BuildCheck(remedy.flags, has_worked, "" if has_worked else rebuild.remark)
    if has_worked:
        remedy = remedy._replace(needs_only_flags=True, directive_flags=())
        return finding._replace(remedy=remedy, build_check=check)
    if remedy.name in _WITH_A_DIRECTIVE:
        return finding._replace(build_check=check)
    return finding._replace(remedy=None, gain=None, build_check=check)
