"""The advice on a loop, with the remedies that numba has in place of flags and directives."""

from ...results.profile import Finding

_REORDER = "Pass fastmath=True, so that it can be vectorised. That changes the rounding."
_VECTORISE = (
    'Pass error_model="numpy" and fastmath=True, use contiguous arrays, and let its indices be'
    " plain loop variables that start at 0. That changes the rounding."
)
_THREADS = (
    "If its iterations, or an outer loop's, are independent, pass parallel=True and use prange."
)
# By words of the remedy for compiled code. Where numba has none, the gain goes too.
_REMEDIES = {
    "Let the compiler reorder it": _REORDER,
    "omp simd": _VECTORISE,
    "share them among threads": _THREADS,
    "schedule(runtime)": "Let threads take small chunks in turn, with set_parallel_chunksize.",
    "-ffp-contract": 'Pass fastmath={"contract"}. That changes the rounding.',
    "Build ": "",
    "lets GCC": "",
    "link with": "",
}


def in_numbas_terms(finding: Finding) -> Finding:
    for words, remedy in _REMEDIES.items():
        if words in finding.remedy:
            return finding._replace(remedy=remedy, gain=finding.gain if remedy else None)
    return finding
