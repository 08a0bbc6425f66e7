"""The numbers that are fitted to a device's measured times. A preset holds them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    """A kind of kernel whose numbers are absent was not measured, and has no expected time.

    A spread is the factor, either way, within which four in five measured times lie."""

    source: str = ""
    memory_share: float | None = None  # of DRAM's bandwidth
    llc_share: float | None = None  # of the LLC's size, in which operands stay between calls
    unit_gbs: float | None = None  # that one multiprocessor can load
    gemm_launch_us: float | None = None
    gemm_peak_share: float | None = None
    gemm_fill_steps: float | None = None  # of k, which a tile loses to its start and its end
    gemm_split_us: float | None = None  # to join the parts of a sum that was split
    gemm_spread: float | None = None
    fp8_launch_us: float | None = None  # more, for the kernels that quantise the input
    fp8_peak_share: float | None = None
    prefill_launch_us: float | None = None
    prefill_peak_share: float | None = None
    prefill_block_us: float | None = None  # for a multiprocessor to start and end one block
    prefill_passes: float | None = None  # over its operands, with rotation and filling the cache
    prefill_spread: float | None = None
    decode_launch_us: float | None = None
    decode_split_us: float | None = None  # to share a long row of keys among idle multiprocessors
    decode_block_us: float | None = None
    decode_head_us: float | None = None  # for each query head of 128 elements
    decode_spread: float | None = None


@dataclass(frozen=True)
class Link:
    """Between the devices of one node. Only the first figure is the vendor's."""

    gbs: float  # that one device can send
    share: float = 1.0  # of that, which a large collective reaches
    launch_us: float = 0.0
    step_us: float = 0.0  # for each other device in an all-reduce

    def all_reduce_seconds(self, size: float, devices: int) -> float:
        sent = 2 * (devices - 1) / devices * size
        return (self.launch_us + (devices - 1) * self.step_us) / 1e6 + self._sending(sent)

    def all_to_all_seconds(self, size: float, devices: int) -> float:
        """`size` is all that a device holds, of which it keeps its own part."""
        return (self.launch_us + self.step_us) / 1e6 + self._sending((devices - 1) / devices * size)

    def _sending(self, size: float) -> float:
        return size / (self.share * self.gbs * 1e9)
