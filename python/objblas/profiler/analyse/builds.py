"""How a function was built, from its debug information and its code."""

from typing import NamedTuple

from .regions import Region


class Build(NamedTuple):
    flags: list[str]  # empty where the compiler did not record them
    vector_bytes: int  # the widest that the compiler would use with those

    def has(self, *starts: str) -> bool:
        return any(flag.startswith(starts) for flag in self.flags)

    @property
    def is_unoptimised(self) -> bool:
        levels = [flag for flag in self.flags if flag.startswith("-O")]
        return bool(self.flags) and levels[-1:] in ([], ["-O0"])

    @property
    def is_for_this_cpu(self) -> bool:
        return self.vector_bytes > 16

    def missing(self, *wanted: str) -> list[str]:
        """Those of -O3, -march=native and -ffast-math that it lacks."""
        present = {
            "-O3": self.has("-O3", "-Ofast"),
            "-march=native": self.is_for_this_cpu,
            "-ffast-math": self.has("-ffast-math", "-Ofast"),
        }
        return [flag for flag in wanted if not present[flag]]


def build_of(region: Region) -> Build:
    pieces = list(region.pieces.values())
    words = (pieces[0].function.producer or "").split() if pieces else []
    operations = [each for piece in pieces for each in piece.loops.operations if each.vectors]
    # AVX's mnemonics start with a v. Compilers keep to 256 bits unless the code shows otherwise.
    has_avx = any(each.text.startswith("v") for each in operations)
    widest = 64 if any("zmm" in each.text for each in operations) else 32 if has_avx else 16
    return Build([word for word in words if word.startswith("-")], widest)
