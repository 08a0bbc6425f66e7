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
from ..recording.contents import Executed, RecordedFunction
from ..recording.index import RecordingIndex


@dataclass
class CountedWork:
    flops: Counter[int] = field(default_factory=Counter)  # by the bits of a lane
    vector_bits: Counter[int] = field(default_factory=Counter)  # flops, by the vector's width
    by_type: Counter[str] = field(default_factory=Counter)  # with the operations on small integers
    narrow_sums: int = 0  # of 16 bits, which a multiplication by one then widens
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

    def add(
        self,
        machine: str,
        function: RecordedFunction,
        executed: Iterable[Executed],
        narrow_type: str | None = None,
    ) -> None:
        """`narrow_type` is what its fp32 instructions stand in for."""
        for each in executed:
            self.instructions += each.times
            self.bytes_l2 += each.bytes_l2
            self.bytes_llc += each.bytes_llc
            self.dram_read += each.dram_read
            self.dram_written += each.dram_written
            if work := work_at(machine, function, each.address):
                self._add_instruction(work, each, narrow_type)
            else:
                self.undecoded += each.times

    def __add__(self, other: "CountedWork") -> "CountedWork":
        sums: dict[str, Any] = {name: x + vars(other)[name] for name, x in vars(self).items()}
        sums["as_timed"] = self.as_timed and other.as_timed
        return CountedWork(**sums)

    def scaled(self, share: float) -> "CountedWork":
        def part_of(count: Any) -> Any:
            if isinstance(count, Counter):
                return Counter({key: round(share * x) for key, x in count.items()})
            return count if isinstance(count, bool) else round(share * count)

        return CountedWork(**{name: part_of(count) for name, count in vars(self).items()})

    def _add_instruction(
        self, work: InstructionWork, each: Executed, narrow_type: str | None
    ) -> None:
        def in_all(amount: int) -> int:
            """Over the times that it ran, without the lanes that a mask turned off."""
            if each.active_lanes is None or not work.mask_lanes:
                return amount * each.times
            return amount * each.active_lanes // work.mask_lanes

        self.bytes_l1 += in_all(work.bytes) if each.bytes_l1 is None else each.bytes_l1
        if work.products:
            self.by_type[f"int{work.integer_bits}"] += 2 * work.products * each.times
            self.narrow_sums += work.sums_in_16_bits * work.products // 2 * each.times
        if not work.flops:
            return
        flops = in_all(work.flops)
        self.flops[work.bits] += flops
        own_type = "bf16" if work.is_bf16 else f"fp{work.bits}"
        self.by_type[narrow_type if narrow_type and work.bits == 32 else own_type] += flops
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
    def operations_by_type(self) -> Counter[str]:
        return self.by_type - Counter(int16=2 * self.narrow_sums)

    @property
    def operations(self) -> int:
        return self.operations_by_type.total()

    @property
    def dtype(self) -> str | None:
        return self.operations_by_type.most_common(1)[0][0] if self.operations else None

    @property
    def type_shares(self) -> dict[str, float]:
        return {name: count / self.operations for name, count in self.operations_by_type.items()}

    def columns(self, counter: str | None, topology: Topology | None) -> WorkCounts:
        flops = self.flops.total()
        dram = self.dram_read + self.dram_written
        has_l3 = counter == "native" and topology and topology.sizes(3)
        return WorkCounts(
            flops=self.operations,
            flops_fp64=self.flops[64],
            flops_fp32=self.by_type["fp32"],
            flops_fp16=self.by_type["fp16"] + self.by_type["bf16"],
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


def whole_work(index: RecordingIndex) -> CountedWork:
    work = CountedWork()
    for number, function in enumerate(index.recording.functions):
        machine = index.file_of(function).machine
        work.add(machine, function, function.executed, index.narrow_type(number))
    return work


def work_under_line(index: RecordingIndex, line: int) -> dict[int, CountedWork]:
    """By a function's number. `line` is which of the recording's lines of Python."""
    found = {}
    for number, executed in index.recording.python_lines[line].executed.items():
        function = index.recording.functions[number]
        found[number] = CountedWork()
        machine = index.file_of(function).machine
        found[number].add(machine, function, executed, index.narrow_type(number, line))
    return found


def work_at(machine: str, function: RecordedFunction, address: int) -> InstructionWork | None:
    offset = address - function.start
    return instruction_set(machine).work_of(function.code[offset : offset + LONGEST_INSTRUCTION])
