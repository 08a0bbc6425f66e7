"""How a function was built, and so which remedies it can take."""

from typing import NamedTuple

from ...results.findings import Remedy, RemedyName
from ..analyse.regions import Region
from ..binary.functions import NUMBA
from ..recording.contents import Recording
from .remedies import REMEDIES, Compiler, Option, changes_rounding

_FLAGS_THAT_GIVE = {
    Option.OPTIMISE: ("-O3", "-Ofast"),
    Option.AVX512_TARGET: ("-mavx512f", "-march=native"),
    Option.FAST_MATH: ("-ffast-math", "-Ofast"),
}


class Build(NamedTuple):
    compiler: Compiler = Compiler()
    flags: tuple[str, ...] = ()  # empty where the compiler did not record them
    vector_bytes: int = 16  # the widest that the compiler would use with those
    is_numba: bool = False

    @property
    def is_unoptimised(self) -> bool:
        levels = [flag for flag in self.flags if flag.startswith("-O")]
        return bool(self.flags) and levels[-1:] in ([], ["-O0"])

    def has(self, option: Option) -> bool:
        if option is Option.THIS_CPU:
            return self.vector_bytes > 16
        own_flag = self.compiler.flag(option)
        if own_flag == "":
            return True
        return any(flag in self.flags for flag in _FLAGS_THAT_GIVE.get(option, (own_flag,)))

    def remedy(self, name: RemedyName) -> Remedy | None:
        """None if its compiler has no way to it, or if the build has all that it takes."""
        needs = REMEDIES[name]
        remedy = Remedy(name, (), needs.environment, needs.changes_rounding, self.is_numba)
        if self.is_numba:
            return remedy if needs.has_numba_form else None
        missing = [option for option in needs.options if not self.has(option)]
        flags = tuple(filter(None, map(self.compiler.flag, missing)))
        if len(flags) < len(missing) or (needs.is_only_flags and not flags):
            return None
        has_directives = not needs.directive_flag or {needs.directive_flag, "-fopenmp"} & {
            *self.flags
        }
        return remedy._replace(
            flags=flags,
            changes_rounding=needs.changes_rounding or any(map(changes_rounding, missing)),
            directive_flags=() if has_directives else (needs.directive_flag,),
        )


def build_of(region: Region, recording: Recording) -> Build:
    pieces = list(region.pieces.values())
    function = pieces[0].function if pieces else recording.functions[region.part.functions[0]]
    producer = function.producer if pieces else None
    widths = (each.target_vector_bytes for piece in pieces for each in piece.loops.operations)
    return Build(
        Compiler.named_in(producer or recording.files[function.file].compilers),
        tuple(word for word in (producer or "").split() if word.startswith("-")),
        max(widths, default=16),
        is_numba=region.owner.file_name == NUMBA,
    )
