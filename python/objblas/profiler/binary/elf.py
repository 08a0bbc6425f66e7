"""What an ELF file says of an address: its function, its code, and its line of source."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile

from ...kernels.request import Array

# pyelftools would take seconds over the symbols of Python and NumPy, so the table is read whole.
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("", "u1"),
        ("section", "<u2"),
        ("at", "<u8"),
        ("size", "<u8"),
    ]
)
_FUNCTION, _LONGEST_INSTRUCTION = 2, 15


class Binary:
    def __init__(self, path: str) -> None:
        self.path, self.name = path, Path(path).name
        with Path(path).open("rb") as file:
            elf: Any = ELFFile(file)
            if elf.elfclass != 64 or not elf.little_endian:
                raise ELFError("not a 64-bit, little-endian file")
            self.machine: str = elf["e_machine"]
            segments = [segment.header for segment in elf.iter_segments()]
            self._loads = [s for s in segments if s.p_type == "PT_LOAD"]
            dynamic = elf.get_section_by_name(".dynamic")
            tags = [tag for tag in dynamic.iter_tags()] if dynamic else []  # noqa: C416
            needed = [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
            is_library = any(tag.entry.d_tag == "DT_SONAME" for tag in tags)
            interpreted = any(segment.p_type == "PT_INTERP" for segment in segments)
            self.is_static = not (interpreted or needed or is_library)
            self.is_program = (interpreted and not is_library) or self.is_static
            table = elf.get_section_by_name(".symtab")
            self.is_stripped = table is None
            table = table or elf.get_section_by_name(".dynsym")
            self._names: bytes = table.stringtable.data() if table else b""
            symbols = np.frombuffer(table.data() if table else b"", _SYMBOL)
        symbols = symbols[(symbols["info"] & 15 == _FUNCTION) & (symbols["section"] > 0)]
        self._symbols = symbols[np.lexsort((symbols["size"], symbols["at"]))]
        self.is_fortran = any("fortran" in name for name in needed) or self.names(b"MAIN__\0")

    def names(self, text: bytes) -> bool:
        """Whether any symbol's name holds this."""
        return text in self._names

    def address_of(self, offsets: Array) -> Array:
        """The addresses that the linker gave to these places in the file."""
        addresses = offsets.copy()
        for load in self._loads:
            inside = (offsets >= load.p_offset) & (offsets < load.p_offset + load.p_filesz)
            addresses[inside] += load.p_vaddr - load.p_offset
        return addresses

    def symbols_at(self, addresses: Array) -> list[str | None]:
        """None between symbols: in a stripped file, the nearest one is some other function's."""
        starts, sizes = (self._symbols[field].astype(np.int64) for field in ("at", "size"))
        found: list[str | None] = []
        for address, index in zip(addresses, np.searchsorted(starts, addresses, "right") - 1):
            # Hand-written assembly may state no size.
            unsized = index >= 0 and not sizes[index] and not self.is_stripped
            if unsized or (index >= 0 and address < starts[index] + sizes[index]):
                first = int(self._symbols["name"][index])
                found.append(
                    self._names[first : self._names.index(0, first)].decode(errors="replace")
                )
            else:
                found.append(None)
        return found

    def code_at(self, addresses: list[int]) -> list[bytes]:
        """Bytes enough for the instruction at each address."""
        found = []
        with Path(self.path).open("rb") as file:
            for address in addresses:
                load = next((s for s in self._loads if 0 <= address - s.p_vaddr < s.p_filesz), None)
                file.seek(address - load.p_vaddr + load.p_offset if load else 0)
                found.append(file.read(_LONGEST_INSTRUCTION if load else 0))
        return found

    def source_of(self, address: int) -> tuple[str | None, str | None]:
        """The file and line, and the name of that unit's Fortran main program. This is slow."""
        with (
            suppress(ELFError, DWARFError, LookupError, OSError),
            Path(self.path).open("rb") as file,
        ):
            elf: Any = ELFFile(file)
            dwarf = elf.get_dwarf_info() if elf.get_section_by_name(".debug_aranges") else None
            offset = dwarf.get_aranges().cu_offset_at_addr(address) if dwarf else None
            if dwarf and offset is not None:
                unit = dwarf.get_CU_at(offset)
                return _line_of(dwarf.line_program_for_CU(unit), address), _main_program(unit)
        return None, None


@cache
def binary_at(path: str) -> Binary | None:
    """None for what is no ELF file that we can read, such as a script or anonymous memory."""
    try:
        return Binary(path) if path.startswith("/") and Path(path).is_file() else None
    except (OSError, ELFError, ValueError):
        return None


def _line_of(program: Any, address: int) -> str | None:
    states = [entry.state for entry in program.get_entries() if entry.state]
    for state, following in zip(states, states[1:]):  # noqa: RUF007
        if state.address <= address < following.address and not state.end_sequence:
            entry = program["file_entry"][state.file - (program["version"] < 5)]
            return f"{entry.name.decode(errors='replace')}:{state.line}"
    return None


def _main_program(unit: Any) -> str | None:
    if not unit.get_top_DIE().attributes.get("DW_AT_identifier_case"):  # only Fortran sets it
        return None
    for entry in unit.get_top_DIE().iter_children():
        if "DW_AT_main_subprogram" in entry.attributes:
            return str(entry.attributes["DW_AT_name"].value.decode(errors="replace"))
    return None
