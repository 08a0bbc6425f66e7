"""Finds a program's debug information, wherever the build left it, and opens it."""

import os
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

import zstandard
from elftools.common.exceptions import ELFError
from elftools.construct import Container
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor
from elftools.elf.elffile import ELFFile

_SYSTEM_FOLDER = Path("/usr/lib/debug")
_ZSTD = (2, "ELFCOMPRESS_ZSTD")
# DWARF 4 was split by an extension, whose two forms became addrx and strx. Each keeps its length.
_STANDARD_FORMS = {b"\x81\x3e": b"\x9b\x00", b"\x82\x3e": b"\x9a\x00"}
# A split unit's tables start after their headers.
_SPLIT_BASES = {"DW_AT_str_offsets_base": 8, "DW_AT_rnglists_base": 12, "DW_AT_loclists_base": 12}


class _DebugFile(ELFFile):
    """Adds zstd and split files to what pyelftools reads."""

    def get_section_by_name(self, name: str) -> Any:
        if name == ".eh_frame":  # pyelftools would read that too, and cannot relocate numba's
            return None
        return super().get_section_by_name(name) or super().get_section_by_name(f"{name}.dwo")

    def _read_dwarf_section(self, section: Any, relocate_dwarf_sections: bool) -> Any:
        data = self._zstd_data(section)
        if section.name == ".debug_abbrev.dwo":
            data = data or section.data()
            for extension, standard in _STANDARD_FORMS.items():
                data = data.replace(extension, standard)
        if data is None:
            return super()._read_dwarf_section(section, relocate_dwarf_sections)
        return DebugSectionDescriptor(BytesIO(data), section.name, 0, len(data), 0)

    def _zstd_data(self, section: Any) -> Any:
        if not section.compressed:
            return None
        self.stream.seek(section["sh_offset"])
        header = self.structs.Elf_Chdr.parse_stream(self.stream)
        if header["ch_type"] not in _ZSTD:
            return None
        packed = self.stream.read(section["sh_size"] - self.structs.Elf_Chdr.sizeof())
        return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read()


def read_dwarf(path: Path, relocate: bool = False) -> Any:
    """With the file that `dwz` moved its common parts to, if there is one."""
    with path.open("rb") as file:
        dwarf = _DebugFile(file).get_dwarf_info(relocate, follow_links=False)
    if name := dwarf.parse_debugsupinfo():
        common = path.resolve().parent / os.fsdecode(name)
        if common != path and common.is_file():
            dwarf.supplementary_dwarfinfo = read_dwarf(common)
    return dwarf


def separate_debug_file(path: str, elf: Any) -> Path | None:
    """By the build's identifier, or by the link that objcopy adds. It looks where gdb does."""
    for note in filter(None, [elf.get_section_by_name(".note.gnu.build-id")]):
        for identifier in (each["n_desc"] for each in note.iter_notes()):
            found = _SYSTEM_FOLDER / f".build-id/{identifier[:2]}/{identifier[2:]}.debug"
            if found.is_file():
                return found
    link = elf.get_dwarf_link()
    if not link:
        return None
    folder = Path(path).parent
    for place in (folder, folder / ".debug", _SYSTEM_FOLDER / folder.relative_to("/")):
        found = Path(place) / os.fsdecode(link.filename)
        if found.is_file() and zlib.crc32(found.read_bytes()) == link.checksum:
            return found
    return None


def read_split_unit(path: Path, skeleton: Any) -> Any:
    """The unit that -gsplit-dwarf moved into this file. Its addresses stayed with the skeleton."""
    dwarf = read_dwarf(path)
    dwarf.debug_addr_sec = skeleton.dwarfinfo.debug_addr_sec
    attributes = skeleton.get_top_DIE().attributes
    unit = next((x for x in dwarf.iter_CUs() if "type" not in x.header.get("unit_type", "")), None)
    if unit is None or unit.header.get("dwo_id") != skeleton.header.get("dwo_id"):
        raise ELFError(f"{path} is of another build")
    addresses = attributes.get("DW_AT_addr_base") or attributes["DW_AT_GNU_addr_base"]
    bases = _SPLIT_BASES if unit["version"] >= 5 else {"DW_AT_str_offsets_base": 0}
    dwarf.debug_info_sec.stream.seek(unit.cu_die_offset)
    code = unit.structs.the_Dwarf_uleb128.parse_stream(dwarf.debug_info_sec.stream)
    # pyelftools wants these in the unit's first entry, where a split one only implies them.
    unit.get_abbrev_table().get_abbrev(code)["attr_spec"].extend(
        Container(name=name, form="DW_FORM_implicit_const", value=value)
        for name, value in {**bases, "DW_AT_addr_base": addresses.value}.items()
    )
    return unit
