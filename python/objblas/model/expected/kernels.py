"""The expected times of a GEMM and of attention, term by term.

Sizes are numbers, or NumPy arrays of them when a device is fitted. So nothing here branches on one.
Times are in microseconds, and rates are for each microsecond.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

Number = Any

# A library picks the best of its tiles, and of the ways to split a sum among multiprocessors.
_TILES = ((16, 64), (64, 64), (64, 128), (128, 128), (128, 256))
_SPLITS = (1, 2, 4, 8, 16)
_LAYERS_IN_TURN = 5  # whose weights compete for the LLC
_QUANTISING_BYTES = 7.5  # for each input, to find its scale and convert it
_QUERY_ROWS, _KEY_ROWS = 128, 64  # of a block of prefill
_SOFTMAX_WIDTH = 32  # a score's softmax costs as much as this many more elements of a head
_LONE_BLOCK_COST = 0.7  # a block runs faster with its multiprocessor to itself
_HEADS_IN_A_BLOCK = 16  # of decoding
_KEYS_WORTH_SPLITTING = 500
_DECODING_UNIT_SHARE = 0.4  # of a multiprocessor's loads, since its keys are in scattered pages


class Device(NamedTuple):
    peak: float  # flops, as the next is bytes
    bandwidth: float
    units: int
    llc_bytes: float
    fitted: Any  # a Calibration that has the kernel's numbers


class Terms(NamedTuple):
    """Each is the whole time but for the launch, with one more cause than the last."""

    at_reached_rates: Number  # of the peak and of DRAM, on a full device, from cold
    as_tiled: Number  # with tiles, waves and blocks that leave the device part idle
    with_llc: Number  # with the operands that stay there between calls
    launch: Number

    @property
    def total(self) -> Number:
        return self.with_llc + self.launch


class Product(NamedTuple):
    m: Number
    n: Number
    k: Number
    batch: Number = 1
    weight_bytes: float = 2  # for each element, as the next
    output_bytes: float = 2
    is_narrow: bool = False  # its input is quantised first, to 8 bits or fewer
    is_repeated: bool = True  # so that its operands may stay in the LLC


class Heads(NamedTuple):
    b: Number
    h: Number
    h_kv: Number
    s: Number
    s_kv: Number
    d: Number
    causal: bool = True
    key_bytes: Number = None  # of one key and its value, if that is not 4 d
    is_repeated: bool = True


def gemm_terms(device: Device, product: Product) -> Terms:
    fitted, (m, n, k, batch, weight, output, is_narrow, is_repeated) = device.fitted, product
    rate = device.peak * (fitted.fp8_peak_share if is_narrow else fitted.gemm_peak_share)
    operand = 1 if is_narrow else 2

    def tiled(rows: int, columns: int, split: int) -> Number:
        waves = batch * _ceiling(m / rows) * _ceiling(n / columns) * split / device.units
        waves = _larger(1, (waves + _ceiling(waves)) / 2)  # the best tile fits better than these
        computing = 2 * rows * columns * (k / split + fitted.gemm_fill_steps) * device.units / rate
        loaded = k / split * (operand * _smaller(rows, m) + weight * _smaller(columns, n))
        joining = fitted.gemm_split_us if split > 1 else 0
        return waves * _overlapped(computing, loaded / (1e3 * fitted.unit_gbs)) + joining

    best = reduce(_smaller, (tiled(*tile, split) for tile in _TILES for split in _SPLITS))
    weights, others = batch * n * k * weight, batch * m * (k * operand + n * output)
    reading = (weights + others) / (device.bandwidth * fitted.memory_share)
    quantising = _QUANTISING_BYTES * batch * m * k / device.bandwidth if is_narrow else 0
    missed = _missed(device, others + _LAYERS_IN_TURN * weights) if is_repeated else 1
    return Terms(
        _overlapped(2 * batch * m * n * k / rate, reading) + quantising,
        _overlapped(best, reading) + quantising,
        _overlapped(best, missed * reading) + missed * quantising,
        fitted.gemm_launch_us + (fitted.fp8_launch_us if is_narrow else 0),
    )


def prefill_terms(device: Device, heads: Heads) -> Terms:
    fitted, (b, h, h_kv, s, s_kv, d, causal, key_bytes, _) = device.fitted, heads
    a_pair = 4 * (d + _SOFTMAX_WIDTH) / (device.peak * fitted.prefill_peak_share)
    rows, keys = (_KEY_ROWS * _ceiling(size / _KEY_ROWS) for size in (s, s_kv))
    exact = s * (s_kv - (s - 1) / 2 if causal else s_kv)
    # A block on the diagonal computes its masked half too.
    padded = rows * (keys - (rows - _QUERY_ROWS) / 2 if causal else keys)
    longest_block = _LONE_BLOCK_COST * _smaller(rows, _QUERY_ROWS) * keys * a_pair * device.units
    starting = b * h * _ceiling(s / _QUERY_ROWS) / device.units * fitted.prefill_block_us
    moved = b * (4 * d * h * s + h_kv * s_kv * (4 * d if key_bytes is None else key_bytes))
    passing = fitted.prefill_passes * moved / device.bandwidth
    tiled = _overlapped(b * h * padded * a_pair, longest_block, 1.25) + starting + passing
    return Terms(b * h * exact * a_pair + passing, tiled, tiled, fitted.prefill_launch_us)


def decode_terms(device: Device, heads: Heads) -> Terms:
    fitted, (b, h, h_kv, s, s_kv, d, _, key_bytes, is_repeated) = device.fitted, heads
    a_row = s_kv * (4 * d if key_bytes is None else key_bytes)
    moved = b * (h_kv * a_row + 4 * h * s * d)
    reading = moved / (device.bandwidth * fitted.memory_share)
    computing = 4 * b * h * s * s_kv * d / (device.peak * (fitted.prefill_peak_share or 1))
    blocks = b * h_kv * _ceiling(h * s / h_kv / _HEADS_IN_A_BLOCK)
    # A latent's many heads are a GEMM's rows, and one block reads the keys for them all.
    loads = (blocks if key_bytes is None else b * h_kv) * a_row
    loading = loads / (1e3 * _DECODING_UNIT_SHARE * fitted.unit_gbs)
    starting = blocks * fitted.decode_block_us + b * h * s * d / 128 * fitted.decode_head_us
    busy = _larger(computing, (loading + starting) / device.units)
    is_long, is_idle = s_kv / (s_kv + _KEYS_WORTH_SPLITTING), 1 / (1 + blocks / device.units / 6)
    splitting = fitted.decode_split_us * is_long * is_idle
    missed = _missed(device, moved) if is_repeated else 1
    return Terms(
        _overlapped(computing, reading, 6),
        _overlapped(busy, reading, 6) + splitting,
        _overlapped(busy, missed * reading, 6) + splitting,
        fitted.decode_launch_us,
    )


def _missed(device: Device, footprint: Number) -> Number:
    """The share of its operands that come from DRAM again at each call."""
    fullness = footprint / (device.llc_bytes * device.fitted.llc_share)
    return _smaller(1, _larger(0, fullness - 1 / 3))


def _overlapped(first: Number, second: Number, power: float = 3) -> Number:
    """Two things at once take a little longer than the longer of them."""
    return (first**power + second**power) ** (1 / power)


def _ceiling(number: Number) -> Number:
    return -(-number // 1)


def _larger(first: Number, second: Number) -> Number:
    return first * (first >= second) + second * (first < second)


def _smaller(first: Number, second: Number) -> Number:
    return first * (first <= second) + second * (first > second)
