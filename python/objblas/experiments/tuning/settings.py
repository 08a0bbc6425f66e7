"""A setting, and a combination of them."""

import shlex
from dataclasses import dataclass
from typing import NamedTuple


class Setting(NamedTuple):
    knob: str  # a combination has one setting of each at most
    environment: tuple[tuple[str, str], ...] = ()
    flags: str = ""
    needs: str = ""  # the knob that it is of no use without


@dataclass(frozen=True)
class Combination:
    """The empty one is the baseline."""

    settings: tuple[Setting, ...] = ()  # sorted, so that equal combinations are equal

    def plus(self, *added: Setting) -> "Combination":
        by_knob = {setting.knob: setting for setting in (*self.settings, *added)}
        return Combination(tuple(sorted(by_knob.values())))

    def without(self, dropped: Setting) -> "Combination":
        kept = (x for x in self.settings if dropped.knob not in (x.knob, x.needs))
        return Combination(tuple(kept))

    def has(self, knob: str) -> bool:
        return any(setting.knob == knob for setting in self.settings)

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for setting in self.settings for name, value in setting.environment}

    @property
    def flags(self) -> str:
        return " ".join(setting.flags for setting in self.settings if setting.flags)

    @property
    def assignments(self) -> str:
        """Its environment, as a shell takes it."""
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in self.environment.items())


BASELINE = Combination()
