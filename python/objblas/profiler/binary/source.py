"""What the debug information says of a function: its lines, and what was inlined into it."""

import os
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.dwarf.ranges import BaseAddressEntry

from .debug_files import read_dwarf, read_split_unit
from .elf import Binary

UNNAMED_REGION = ".omp_outlined"  # before version 17, Clang names a parallel region for no function
_SCOPES = ("DW_TAG_namespace", "DW_TAG_module", "DW_TAG_subprogram", "DW_TAG_lexical_block")
_LINKS = ("DW_AT_abstract_origin", "DW_AT_specification")
_LAMBDA = "(lambda)"
_Ranges = list[tuple[int, int]]


class SourceLine(NamedTuple):
    """It holds from this address to the next one's. Line 0 is code that belongs to no line."""

    address: int
    file: str
    line: int


class Inlining(NamedTuple):
    ranges: list[tuple[int, int]]
    name: str
    call_file: str
    call_line: int
    parent: int | None  # the inlining that it is within, which comes earlier in the list
    declared_at: tuple[str, int] = ("", 0)  # for a lambda or a functor
    written_in: str | None = None  # for a lambda, the function around it


class FunctionSource(NamedTuple):
    lines: list[SourceLine]
    inlinings: list[Inlining]
    name: str | None
    producer: str | None
    missing_file: str | None  # that -gsplit-dwarf moved the names of inlined functions to


def source_of(binary: Binary, start: int, end: int) -> FunctionSource | None:
    with suppress(ELFError, DWARFError, LookupError, OSError, AssertionError, NotImplementedError):
        if unit := _debug_information(binary).unit_at(start):
            return unit.describe(start, end)
    return None


class _DebugInformation:
    def __init__(self, binary: Binary) -> None:
        assert binary.debug_path
        self._folder = binary.debug_path.parent
        self._dwarf = read_dwarf(binary.debug_path, relocate=binary.is_generated)
        self._index = self._dwarf.get_aranges()
        self._units = dict[int, _Unit]()

    def unit_at(self, address: int) -> "_Unit | None":
        """Clang writes no index, and then every unit has to be looked at."""
        offset = self._index.cu_offset_at_addr(address) if self._index else None
        for each in self._dwarf.iter_CUs() if offset is None else [self._dwarf.get_CU_at(offset)]:
            if each.cu_offset not in self._units:
                self._units[each.cu_offset] = _Unit(each, self._folder)
            if any(low <= address < high for low, high in self._units[each.cu_offset].ranges):
                return self._units[each.cu_offset]
        return None


_debug_information = lru_cache(maxsize=8)(_DebugInformation)


class _Unit:
    """One compiled file. Its parts are parsed only when they are asked for, which is slow."""

    def __init__(self, unit: Any, folder: Path) -> None:
        self._unit = unit
        self._folder = folder
        self._skeleton = unit.get_top_DIE()
        self._missing_file: str | None = None
        self.ranges = self.ranges_of(self._skeleton)

    @cached_property
    def top(self) -> Any:
        """The entry that has its functions, which may be in a file of its own."""
        names = (_text_of(self._skeleton, f"DW_AT_{x}dwo_name") for x in ("", "GNU_"))
        name = next(filter(None, names), None)
        if not name:
            return self._skeleton
        as_built = Path(self._build_folder, name)
        for path in (as_built, self._folder / name, self._folder / as_built.name):
            with suppress(OSError, ELFError):
                return read_split_unit(path, self._unit).get_top_DIE()
        self._missing_file = str(as_built)
        return self._skeleton

    @property
    def _build_folder(self) -> str:
        return _text_of(self._skeleton, "DW_AT_comp_dir") or ""

    def describe(self, start: int, end: int) -> FunctionSource:
        first, last = (
            bisect_right(self._lines, x, key=lambda y: y.address) for x in (start, end - 1)
        )
        lines = self._lines[max(0, first - 1) : last]
        entry = next(
            (x for ranges, x in self._functions for low, _ in ranges if low == start), None
        )
        inlinings: list[Inlining] = []
        if entry:
            self._add_inlinings(entry, None, inlinings)
        name = entry and _name_of(entry)
        if name and name.startswith(UNNAMED_REGION):
            name = self._function_around(entry) or name
        producer = _text_of(self.top, "DW_AT_producer")
        return FunctionSource(lines, inlinings, name, producer, self._missing_file)

    def _function_around(self, region: Any) -> str | None:
        """The last one that is declared above a parallel region."""
        location = _declared_at(region)
        found = []
        for _, entry in self._functions:
            own = _declared_at(entry)
            name = _name_of(entry)
            if (
                name
                and not name.startswith(UNNAMED_REGION)
                and own[0] == location[0]
                and own <= location
            ):
                found.append((own, name))
        return max(found)[1] if found else None

    def ranges_of(self, entry: Any) -> _Ranges:
        low, high, listed = (
            entry.attributes.get(f"DW_AT_{x}") for x in ("low_pc", "high_pc", "ranges")
        )
        if low and high:
            is_address = high.form.startswith("DW_FORM_addr")
            return [(low.value, high.value + (0 if is_address else low.value))]
        if not listed:
            return []
        base = self._skeleton.attributes.get("DW_AT_low_pc")
        base = base.value if base else 0
        found = []
        unit = entry.cu
        offset = listed.value
        if unit is not self._unit and unit["version"] < 5:  # those stayed with the skeleton
            unit = self._unit
            ranges_base = self._skeleton.attributes.get("DW_AT_GNU_ranges_base")
            offset += ranges_base.value if ranges_base else 0
        for each in unit.dwarfinfo.range_lists().get_range_list_at_offset(offset, cu=unit):
            if isinstance(each, BaseAddressEntry):
                base = each.base_address
            else:
                start = 0 if each.is_absolute else base
                found.append((start + each.begin_offset, start + each.end_offset))
        return found

    @cached_property
    def _program(self) -> Any:
        return self._unit.dwarfinfo.line_program_for_CU(self._unit)

    @cached_property
    def _files(self) -> list[str]:
        """By the numbers that the unit uses, which start at 1 before DWARF 5."""
        unused = [""] if self._program["version"] < 5 else []
        folders = [*unused, *map(os.fsdecode, self._program["include_directory"])]
        entries = self._program["file_entry"]
        return unused + [
            str(Path(self._build_folder, folders[x.dir_index], os.fsdecode(x.name)))
            for x in entries
        ]

    @cached_property
    def _lines(self) -> list[SourceLine]:
        """Of several lines at one address, the last is the instruction's own."""
        found: dict[int, SourceLine] = {}
        for entry in self._program.get_entries():
            if (state := entry.state) and not state.end_sequence:
                found[state.address] = SourceLine(
                    state.address, self._files[state.file], state.line
                )
        return sorted(found.values())

    @cached_property
    def _functions(self) -> list[tuple[_Ranges, Any]]:
        found = []
        scopes = [self.top]
        is_fortran = "DW_AT_identifier_case" in self.top.attributes
        while scopes:
            for entry in scopes.pop().iter_children():
                if entry.tag == "DW_TAG_subprogram" and "DW_AT_declaration" not in entry.attributes:
                    found.append((self.ranges_of(entry), entry))
                # C++'s library fills its namespaces with declarations, which take long to read.
                is_standard = _text_of(entry, "DW_AT_name") in ("std", "__gnu_cxx")
                may_nest = entry.tag != "DW_TAG_subprogram" or is_fortran or self._has_openmp
                if entry.tag in _SCOPES and entry.has_children and may_nest and not is_standard:
                    scopes.append(entry)
        return found

    @cached_property
    def _has_openmp(self) -> bool:
        """GCC describes the body of a parallel region within the function that it came from."""
        return "-fopenmp" in (_text_of(self.top, "DW_AT_producer") or "")

    def _add_inlinings(self, scope: Any, parent: int | None, found: list[Inlining]) -> None:
        for entry in scope.iter_children():
            if entry.tag == "DW_TAG_lexical_block":
                self._add_inlinings(entry, parent, found)
            elif entry.tag == "DW_TAG_inlined_subroutine":
                file, line = (entry.attributes.get(f"DW_AT_call_{x}") for x in ("file", "line"))
                call: tuple[str, int] = (
                    (self._files[file.value], line.value) if file and line else ("", 0)
                )
                inlining = Inlining(self.ranges_of(entry), _name_of(entry) or "", *call, parent)
                found.append(self._with_declaration(inlining, _declaration_of(entry)))
                self._add_inlinings(entry, len(found) - 1, found)

    def _with_declaration(self, inlining: Inlining, declaration: Any) -> Inlining:
        is_callable = (_text_of(declaration, "DW_AT_name") or "").startswith("operator()")
        if not is_callable or declaration.cu is not self.top.cu:
            return inlining
        owner = declaration.get_parent()
        file, line = _declared_at(declaration)
        if not line:
            file, line = _declared_at(owner)
        if not line and inlining.ranges:
            first = bisect_right(self._lines, inlining.ranges[0][0], key=lambda x: x.address) - 1
            location = self._lines[first][1:]
        else:
            location = self._files[file], line
        is_lambda = (_text_of(owner, "DW_AT_name") or "<").startswith(("<", "."))
        written_in = _function_with(owner) if is_lambda else None
        return inlining._replace(declared_at=location, written_in=written_in)


def _declaration_of(entry: Any) -> Any:
    for link in _LINKS:
        if link in entry.attributes:
            return _declaration_of(entry.get_DIE_from_attribute(link))
    return entry


def _function_with(closure: Any) -> str:
    """The name of the function that a lambda was written in. An outer lambda does not count."""
    scope = closure.get_parent()
    while scope:
        is_function = scope.tag == "DW_TAG_subprogram"
        if is_function and "operator()" not in (
            _text_of(_declaration_of(scope), "DW_AT_name") or ""
        ):
            return _name_of(scope) or _LAMBDA
        scope = scope.get_parent()
    return _LAMBDA


def _name_of(entry: Any) -> str | None:
    """A C++ function's mangled name, which has its class; and any other's plain one."""
    mangled, name = (_text_of(entry, f"DW_AT_{x}") for x in ("linkage_name", "name"))
    if mangled and mangled.startswith("_Z"):
        return mangled
    for link in _LINKS:
        if link in entry.attributes:
            return _name_of(entry.get_DIE_from_attribute(link))
    return name


def _declared_at(entry: Any) -> tuple[int, int]:
    """Its file's number, and its line."""
    file, line = (entry.attributes.get(f"DW_AT_decl_{x}") for x in ("file", "line"))
    if not line and "DW_AT_abstract_origin" in entry.attributes:
        return _declared_at(entry.get_DIE_from_attribute("DW_AT_abstract_origin"))
    return file.value if file else 0, line.value if line else 0


def _text_of(entry: Any, attribute: str) -> str | None:
    found = entry.attributes.get(attribute)
    return (
        found.value.decode(errors="replace") if found and isinstance(found.value, bytes) else None
    )
