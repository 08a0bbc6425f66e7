"""What an ELF file says of an address: the function that it is in, and the code that is there."""

import mmap
import stat
import struct
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ...base.arrays import Array
from .debug_files import separate_debug_file
from .libraries import is_system_library

# pyelftools would take seconds over the tables of Python and NumPy, so they are read whole.
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("", "u1"),
        ("section", "<u2"),
        ("at", "<i8"),
        ("size", "<i8"),
    ]
)
_RELOCATION = np.dtype([("at", "<i8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_FUNCTION = 2
_EXECUTABLE = 1
_WRITABLE = 2
_TEXT_RELOCATIONS = 4
_INSTRUCTIONS = 4
_USUAL_FRAME_INDEX = b"\x01\x1b\x03\x3b"  # version 1, with a sorted table of 32-bit offsets
_IMPORTS = (".dynsym", ".rela.dyn", ".rela.plt")
_GENERATED_IMPORTS = (".symtab", ".rela.text", ".rela.ltext")
_STRAY_PIECE = 2**16  # bytes, for code that no table describes


class _Load(NamedTuple):
    """As pyelftools gives a segment."""

    p_vaddr: int
    p_offset: int
    p_filesz: int
    p_flags: int


class Binary:
    def __init__(self, path: str) -> None:
        self.path = path
        self.name = Path(path).name
        self._bytes = _mapped(Path(path))
        elf: Any = ELFFile(self._bytes)  # type: ignore[arg-type]
        if elf.elfclass != 64 or not elf.little_endian:
            raise ELFError("not a 64-bit, little-endian file")
        self.machine: str = elf["e_machine"]
        self._sections = {section.name: section for section in elf.iter_sections()}
        segments = [segment.header for segment in elf.iter_segments()]
        self._loads = [s for s in segments if s.p_type == "PT_LOAD"]
        # An object file is known only as LLVM leaves it in memory. Its addresses start at 0.
        self.is_generated = elf["e_type"] == "ET_REL"
        self.loaded_code: list[tuple[int, int, int]] = []  # its true addresses, offsets and sizes
        if self.is_generated:
            self.loaded_code = [
                (section["sh_addr"], section["sh_offset"], section["sh_size"])
                for section in self._sections.values()
                if section["sh_flags"] & _INSTRUCTIONS and section["sh_size"]
            ]
            self._loads = [_Load(0, at, size, _EXECUTABLE) for _, at, size in self.loaded_code]
        self._frame_index = next((s for s in segments if s.p_type == "PT_GNU_EH_FRAME"), None)
        self.code_ranges = [(s.p_vaddr, s.p_filesz) for s in self._loads if s.p_flags & _EXECUTABLE]
        dynamic = self._sections.get(".dynamic")
        self._tags = {tag.entry.d_tag: tag for tag in dynamic.iter_tags()} if dynamic else {}
        needed = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] if dynamic else []
        is_library = "DT_SONAME" in self._tags
        is_interpreted = any(segment.p_type == "PT_INTERP" for segment in segments)
        flags = self._tags["DT_FLAGS_1"].entry.d_val if "DT_FLAGS_1" in self._tags else 0
        is_executable = elf["e_type"] == "ET_EXEC" or bool(flags & 1 << 27)  # DF_1_PIE
        self.is_static = is_executable and not (is_interpreted or needed)
        self.is_program = (is_interpreted and not is_library) or self.is_static
        self.debug_path = self._find_debug_information(elf)
        self.has_debug_info = self.debug_path is not None
        self.is_stripped = ".symtab" not in self._sections
        symbols, self._names = self._symbol_table(".dynsym" if self.is_stripped else ".symtab")
        symbols = symbols[(symbols["info"] & 15 == _FUNCTION) & (symbols["section"] > 0)]
        self._symbols = symbols[np.lexsort((symbols["size"], symbols["at"]))]
        self.symbol_starts: Array = np.ascontiguousarray(self._symbols["at"])
        self.is_fortran = any("fortran" in name for name in needed) or self.names(b"MAIN__\0")

    def _find_debug_information(self, elf: Any) -> Path | None:
        """A separate file also gives the symbols. A system library's insides are of no use."""
        if ".debug_line" in self._sections or ".zdebug_line" in self._sections:
            return Path(self.path)
        path = None if is_system_library(self.name) else separate_debug_file(self.path, elf)
        if not path:
            return None
        separate = ELFFile(_mapped(path))  # type: ignore[arg-type]
        if symbols := separate.get_section_by_name(".symtab"):
            self._sections[".symtab"] = symbols
        return path if separate.has_section(".debug_line") else None

    def names(self, text: bytes) -> bool:
        """Whether any symbol's name holds this."""
        return text in self._names

    @property
    def compilers(self) -> str:
        """What those that built it say of themselves."""
        comment = self._sections.get(".comment")
        return str(comment.data().decode(errors="replace")) if comment else ""

    def address_of(self, offset: int) -> int:
        """The address that the linker gave to an offset in the file."""
        for load in self._loads:
            if 0 <= offset - load.p_offset < load.p_filesz:
                return int(offset + load.p_vaddr - load.p_offset)
        return offset

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes where the segment ends."""
        for load in self._loads:
            if 0 <= (offset := address - load.p_vaddr) < load.p_filesz:
                first = load.p_offset + offset
                return self._bytes[first : first + min(size, load.p_filesz - offset)]
        return b""

    def is_read_only(self, address: int) -> bool:
        loads = (load for load in self._loads if not load.p_flags & _WRITABLE)
        return any(0 <= address - load.p_vaddr < load.p_filesz for load in loads)

    def symbol_at(self, address: int) -> str | None:
        """None between symbols: in a stripped file, the nearest one is some other function's."""
        index = int(np.searchsorted(self.symbol_starts, address, "right")) - 1
        if index < 0:
            return None
        name, *_, start, size = self._symbols[index].tolist()
        is_unsized = not size and not self.is_stripped  # as hand-written assembly may be
        if address < start + size or (is_unsized and not self.is_stub(address)):
            return _text(self._names, name)
        return None

    def symbols(self) -> Iterator[tuple[str, int]]:
        for name, start in self._symbols[["name", "at"]].tolist():
            yield _text(self._names, name), start

    def function_at(self, address: int) -> tuple[int, int] | None:
        """Its start and end, from its symbol or else from the table for unwinding."""
        index = int(np.searchsorted(self.symbol_starts, address, "right")) - 1
        *_, start, size = self._symbols[index].tolist() if index >= 0 else (0, 0)
        if address < start + size:
            return start, start + size
        starts, entries = self._frames
        index = int(np.searchsorted(starts, address, "right")) - 1
        if index >= 0 and not self.is_stub(address):
            entry = int(entries[index])
            start = int(starts[index])
            offset, size = struct.unpack("<iI", self.read(entry + 8, 8).ljust(8, b"\0"))
            if entry + 8 + offset == start and address < start + size:
                return start, start + size
        return None

    def span_at(self, address: int) -> tuple[int, int]:
        """Its function, or else the stretch that it lies in between two functions."""
        if found := self.function_at(address):
            return found
        starts = self.function_starts
        piece = address - address % _STRAY_PIECE
        index = int(np.searchsorted(starts, address, "right"))
        lows = [piece, *(start for start, _ in self.code_ranges if start <= address)]
        if index:
            before = int(starts[index - 1])
            lows.append((self.function_at(before) or (0, before))[1])
        return max(lows), min([piece + _STRAY_PIECE, *starts[index : index + 1].tolist()])

    @cached_property
    def function_starts(self) -> Array:
        return np.union1d(self.symbol_starts, self._frames[0])

    @cached_property
    def imports(self) -> dict[int, str]:
        """The name whose address the loader puts in each slot, or in an object file's code."""
        table, *sections = _GENERATED_IMPORTS if self.is_generated else _IMPORTS
        (symbols, names) = self._symbol_table(table)
        found = {}
        for section in filter(None, map(self._sections.get, sections)):
            slots = np.frombuffer(section.data(), _RELOCATION)
            slots = slots[slots["symbol"] > 0]
            slots = slots[symbols["section"][slots["symbol"]] == 0]
            for slot, name in zip(slots["at"].tolist(), symbols["name"][slots["symbol"]].tolist()):
                found[slot] = _text(names, name)
        return found

    @property
    def why_not_patchable(self) -> str | None:
        flags = self._tags["DT_FLAGS"].entry.d_val if "DT_FLAGS" in self._tags else 0
        if "DT_TEXTREL" in self._tags or flags & _TEXT_RELOCATIONS:
            return "the loader rewrites its file's code"
        if ".gopclntab" in self._sections or ".go.buildinfo" in self._sections:
            return "Go's runtime inspects its own code"
        return None

    @cached_property
    def _frames(self) -> tuple[Array, Array]:
        """Where each function with unwinding information starts, and where its entry is."""
        index = self._frame_index
        data = self.read(index.p_vaddr, index.p_filesz) if index else b""
        if not (index and data.startswith(_USUAL_FRAME_INDEX)):
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        count = min(int.from_bytes(data[8:12], "little"), (len(data) - 12) // 8)
        table = np.frombuffer(data, "<i4", 2 * count, 12).astype(np.int64) + index.p_vaddr
        return table[0::2].copy(), table[1::2]

    def is_stub(self, address: int) -> bool:
        """Whether it is in a table of jumps to other files, which is entered at every entry."""
        tables = filter(None, map(self._sections.get, (".plt", ".plt.got", ".plt.sec", ".iplt")))
        return any(0 <= address - table["sh_addr"] < table["sh_size"] for table in tables)

    def _symbol_table(self, name: str) -> tuple[Array, bytes]:
        table = self._sections.get(name)
        if not hasattr(table, "stringtable") or not table:
            return np.zeros(0, _SYMBOL), b""
        return np.frombuffer(table.data(), _SYMBOL), table.stringtable.data()


def binary_at(path: str) -> Binary | None:
    """None for what is no ELF file that we can read, such as a script or anonymous memory."""
    try:
        file = Path(path).stat()
        is_file = path.startswith("/") and stat.S_ISREG(file.st_mode)
        return _opened(path, file.st_ino, file.st_mtime_ns) if is_file else None
    except OSError:
        return None


@lru_cache(maxsize=256)
def _opened(path: str, *version: int) -> Binary | None:
    try:
        return Binary(path)
    except (ELFError, ValueError):
        return None


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _text(names: bytes, first: int) -> str:
    return names[first : names.index(0, first)].decode(errors="replace")
