"""The table of remedies, and how each compiler and libc spells what they take.

`profile` advises from it, and `tune` tries the same flags and settings.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from ...results.findings import RemedyName

Environment = tuple[tuple[str, str], ...]

# Up to glibc 2.34, MALLOC_MMAP_THRESHOLD_ above 32 MiB is ignored, and the trim threshold then
# fixes it at 128 KiB, which is worse than no setting. Forbidding mmap works with every version.
KEEP_FREED_MEMORY: Environment = (
    ("MALLOC_MMAP_MAX_", "0"),
    ("MALLOC_TRIM_THRESHOLD_", "100000000000"),
)
# The functions of libm that compilers can replace by glibc's vector versions. GCC turns a sine and
# a cosine of one angle into sincos, which glibc has too, but which no compiler calls on vectors.
VECTORISED_MATH = re.compile(r"(exp|log|sin|cos|pow)f?")


class Option(Enum):
    """Something that a compiler can be asked for."""

    OPTIMISE = auto()
    THIS_CPU = auto()
    AVX512_TARGET = auto()  # this CPU, for a build that is already for a lesser one with AVX
    WIDEST_VECTORS = auto()
    CONTRACTION = auto()
    FAST_MATH = auto()
    VECTOR_MATH = auto()
    NO_GATHERS = auto()
    FLUSH_SUBNORMALS = auto()


# A newer CPU has fused multiply-adds, and the modelled gain of building for it counts on them.
_KEEP_ROUNDING = (Option.OPTIMISE, Option.WIDEST_VECTORS, Option.NO_GATHERS)
_SPELT_ALIKE = {
    Option.OPTIMISE: "-O3",
    Option.THIS_CPU: "-march=native",
    Option.AVX512_TARGET: "-march=native",
    Option.WIDEST_VECTORS: "-mprefer-vector-width=512",
    Option.CONTRACTION: "-ffp-contract=fast",
    Option.FAST_MATH: "-ffast-math",
}


class Compiler(NamedTuple):
    """One that is not known is taken for GCC 12, whose flags all later versions accept."""

    is_llvm: bool = False
    version: int = 12

    @classmethod
    def named_in(cls, text: str) -> "Compiler":
        """From debug information, a file's .comment section, or a command."""
        if re.search("[cf]lang|Intel", text):  # a program of theirs has GCC's start-up code too
            versions = re.findall(r"[cf]lang(?: version |-)(\d+)", text)
            return cls(True, max(map(int, versions), default=0))
        versions = re.findall(r"(?:GCC: \(.*?\)|GNU \S+) (\d+)\.", text)
        return cls(False, max(map(int, versions))) if versions else cls()

    def flag(self, option: Option) -> str | None:
        """Empty if it does that without a flag, and None if it cannot."""
        if option is Option.NO_GATHERS:
            return self._no_gathers()
        if option is Option.FLUSH_SUBNORMALS:
            # Linking with -ffast-math adds the start-up code that sets the CPU's mode.
            return "-mdaz-ftz" if self.version >= (19 if self.is_llvm else 13) else "-ffast-math"
        if option is Option.VECTOR_MATH:
            if not self.is_llvm:
                return ""
            return "-fveclib=libmvec" if self.version >= 12 else None
        return _SPELT_ALIKE[option]

    def _no_gathers(self) -> str | None:
        if self.version >= (18 if self.is_llvm else 14):
            return "-mno-gather"
        if self.is_llvm:
            return None
        if self.version < 12:
            return "-mtune-ctrl=^use_gather"
        return "-mtune-ctrl=^use_gather,^use_gather_2parts,^use_gather_4parts"


class Needs(NamedTuple):
    """What a remedy takes. With none of these, it is a change to the source."""

    options: tuple[Option, ...] = ()
    is_only_flags: bool = False  # and so it is no remedy for a build that has them all
    environment: Environment = ()
    is_a_setting: bool = False  # of the environment, whose best value `tune` finds
    has_numba_form: bool = True
    directive_flag: str = ""
    changes_rounding: bool = False  # even with no flag


_VECTORS = (Option.OPTIMISE, Option.THIS_CPU)
_VECTORS_OF_MATH = (*_VECTORS, Option.FAST_MATH)


def _flags(*options: Option) -> Needs:
    return Needs(options, is_only_flags=True, has_numba_form=False)


REMEDIES = dict.fromkeys(RemedyName, Needs()) | {
    RemedyName.OPTIMISE: _flags(*_VECTORS),
    RemedyName.WIDER_VECTORS: _flags(*_VECTORS),
    RemedyName.WIDEST_VECTORS: _flags(Option.AVX512_TARGET, Option.WIDEST_VECTORS),
    RemedyName.TARGET_WITH_FMA: _flags(Option.THIS_CPU),
    RemedyName.CONTRACTION: Needs((Option.CONTRACTION,), is_only_flags=True),
    RemedyName.SIMD: Needs(_VECTORS, directive_flag="-fopenmp-simd"),
    RemedyName.SPLIT_LOOP: Needs(_VECTORS),
    RemedyName.COUNT_FIRST: Needs(_VECTORS),
    RemedyName.VECTOR_ROOTS: Needs(_VECTORS_OF_MATH, directive_flag="-fopenmp-simd"),
    RemedyName.RECIPROCAL: Needs(changes_rounding=True),
    RemedyName.THREADS: Needs(directive_flag="-fopenmp"),
    RemedyName.MORE_THREADS: Needs(directive_flag="-fopenmp"),
    RemedyName.INLINE: Needs(has_numba_form=False),
    RemedyName.INLINE_CALLBACK: Needs(has_numba_form=False),
    RemedyName.PREFETCH: Needs(has_numba_form=False),
    RemedyName.HUGE_PAGES: Needs(has_numba_form=False),
    RemedyName.ALIGN: Needs(has_numba_form=False),
    RemedyName.VECTOR_MATH: _flags(*_VECTORS_OF_MATH, Option.VECTOR_MATH),
    RemedyName.FLUSH_SUBNORMALS: Needs(
        (Option.FLUSH_SUBNORMALS,), has_numba_form=False, changes_rounding=True
    ),
    RemedyName.NO_GATHERS: _flags(Option.NO_GATHERS),
    RemedyName.KEEP_MEMORY: Needs(environment=KEEP_FREED_MEMORY, is_a_setting=True),
    RemedyName.REUSE_ARRAYS: Needs(environment=KEEP_FREED_MEMORY, is_a_setting=True),
    RemedyName.SLICES: Needs(environment=KEEP_FREED_MEMORY),
    RemedyName.WHOLE_ARRAYS: Needs(changes_rounding=True),
    RemedyName.STACK_CALLS: Needs(changes_rounding=True),
    RemedyName.PRODUCTS: Needs(changes_rounding=True),
    RemedyName.SCHEDULE: Needs(is_a_setting=True),
    RemedyName.BLAS_THREADS: Needs(is_a_setting=True),
}

# The model holds the gains of these to 1.5 times. The others give the share at stake, and no gain.
HAVE_A_GAIN = frozenset(RemedyName) - {
    *(RemedyName.OPTIMISE, RemedyName.SPLIT_LOOP, RemedyName.COUNT_FIRST, RemedyName.INTERCHANGE),
    *(RemedyName.TILING, RemedyName.SPLIT_FIELDS, RemedyName.SELECT, RemedyName.CONSTANT_LENGTH),
    *(RemedyName.SEPARATE_LINES, RemedyName.VECTOR_MATH),
}
# After these, a compiler may choose other multiplications to fuse with additions.
REWRITE_ARITHMETIC = frozenset(
    {
        *(RemedyName.INTERCHANGE, RemedyName.INTERLEAVE, RemedyName.UNROLL_AND_JAM),
        *(RemedyName.LOCAL_VARIABLE, RemedyName.TRANSPOSE, RemedyName.SPLIT_LOOP, RemedyName.SIMD),
        *(RemedyName.SELECT, RemedyName.CONSTANT_LENGTH, RemedyName.INLINE),
    }
)


def changes_rounding(option: Option) -> bool:
    return option not in _KEEP_ROUNDING
