"""The work of some instructions, summed over the times that they ran."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...host.topology import Topology
from ...results.parts import WorkCounts
from ..binary.instruction_sets import instruction_set
from ..binary.operation import LONGEST_INSTRUCTION
from ..binary.work import InstructionWork
from ..recording.contents import Executed, RecordedFunction, Recording


@dataclass
class CountedWork:
    flops: Counter[int] = field(default_factory=Counter)  # by the bits of a lane
    vector_bits: Counter[int] = field(default_factory=Counter)  # flops, by the vector's width
    vector_flops: int = 0
    fused_flops: int = 0
    instructions: int = 0
    fused: int = 0  # instructions, as are the next three
    unfused: int = 0
    divisions: int = 0
    undecoded: int = 0
    bytes_l1: int = 0
    bytes_l2: int = 0
    bytes_llc: int = 0
    dram_read: int = 0
    dram_written: int = 0
    as_timed: bool = True  # or else other instructions were counted than were timed

    def add(self, machine: str, function: RecordedFunction, executed: Iterable[Executed]) -> None:
        for each in executed:
            self.instructions += each.times
            self.bytes_l2 += each.bytes_l2
            self.bytes_llc += each.bytes_llc
            self.dram_read += each.dram_read
            self.dram_written += each.dram_written
            if work := work_at(machine, function, each.address):
                self._add_instruction(work, each)
            else:
                self.undecoded += each.times

    def __add__(self, other: "CountedWork") -> "CountedWork":
        sums: dict[str, Any] = {name: x + vars(other)[name] for name, x in vars(self).items()}
        sums["as_timed"] = self.as_timed and other.as_timed
        return CountedWork(**sums)

    def _add_instruction(self, work: InstructionWork, each: Executed) -> None:
        def in_all(amount: int) -> int:
            """Over the times that it ran, without the lanes that a mask turned off."""
            if each.active_lanes is None or not work.mask_lanes:
                return amount * each.times
            return amount * each.active_lanes // work.mask_lanes

        self.bytes_l1 += in_all(work.bytes) if each.bytes_l1 is None else each.bytes_l1
        if not work.flops:
            return
        flops = in_all(work.flops)
        self.flops[work.bits] += flops
        self.vector_bits[work.bits * work.lanes] += flops
        if work.lanes > 1:
            self.vector_flops += flops
        if work.fused:
            self.fused += each.times
            self.fused_flops += flops
        else:
            self.unfused += each.times
        if work.divides:
            self.divisions += each.times

    @property
    def dtype(self) -> str | None:
        return f"fp{self.flops.most_common(1)[0][0]}" if self.flops.total() else None

    def columns(self, counter: str | None, topology: Topology | None) -> WorkCounts:
        flops = self.flops.total()
        dram = self.dram_read + self.dram_written
        has_l3 = counter == "native" and topology and topology.sizes(3)
        return WorkCounts(
            flops=flops,
            flops_fp64=self.flops[64],
            flops_fp32=self.flops[32],
            flops_fp16=self.flops[16],
            vector_share=self.vector_flops / flops if flops else None,
            fused_share=self.fused_flops / flops if flops else None,
            vector_bits=self.vector_bits.most_common(1)[0][0] if flops else None,
            bytes=dram,
            bytes_l1=self.bytes_l1,
            bytes_l2=self.bytes_l2,
            bytes_llc=self.bytes_llc if has_l3 else None,
            write_share=self.dram_written / dram if dram else None,
            counts_source="simulated",
            counter=counter,
        )


def whole_work(recording: Recording) -> CountedWork:
    work = CountedWork()
    for function in recording.functions:
        work.add(recording.files[function.file].machine, function, function.executed)
    return work


def work_at(machine: str, function: RecordedFunction, address: int) -> InstructionWork | None:
    offset = address - function.start
    return instruction_set(machine).work_of(function.code[offset : offset + LONGEST_INSTRUCTION])
