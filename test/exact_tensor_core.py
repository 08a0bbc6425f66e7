"""A tensor core in exact integers: slow, short, and sharing nothing with the Fortran."""

import math
from fractions import Fraction

import numpy as np

# Products a block for fp16 and bf16, fraction bits, and the lowest exponent.
UNITS = {"v100": (4, 23, -999), "a100": (8, 24, -132), "h100": (16, 25, -133)}
UNITS |= {"ada": UNITS["a100"], "b200": UNITS["h100"]}


def exponent(x, least):
    return max(math.frexp(x)[1] - 1, least)


def one_block(a, b, c, least, fraction, floor, kept=23):
    if not all(map(math.isfinite, (*a, *b, c))):
        return sum(x * y for x, y in zip(a, b)) + c
    terms = [
        (Fraction(x) * Fraction(y), exponent(x, least) + exponent(y, least)) for x, y in zip(a, b)
    ]
    terms.append((Fraction(c), exponent(c, -126)))
    unit = Fraction(2) ** (max([floor, *(e for value, e in terms if value)]) - fraction)
    total = sum(int(value / unit) for value, _ in terms) * unit
    place = Fraction(2) ** (exponent(total, -126) - kept)
    result = math.copysign(int(total / place) * place, total)
    return result if abs(result) < 2**128 else result * math.inf


def dot(a, b, c, dtype, arch, op="wmma", step=16):
    length, fraction, floor = UNITS[arch]
    if dtype == "tf32":
        length = 8 if op == "mma" and fraction == 25 else 4
    a, b, c, length = list(map(float, a)), list(map(float, b)), float(c), min(length, step)
    for p in range(0, len(a), length):
        c = one_block(
            a[p : p + length],
            b[p : p + length],
            c,
            -14 if dtype == "fp16" else -126,
            fraction,
            floor,
        )
    return np.float32(c)


def fp8_dot(a, b, c, dtype, arch):
    length, least = 16 if arch == "ada" else 32, -6 if dtype == "e4m3" else -14
    a, b, floor = list(map(float, a)), list(map(float, b)), UNITS[arch][2]
    for p in range(0, len(a), length):
        block = a[p : p + length], b[p : p + length]
        if arch == "b200":
            c = np.float32(c) + np.float32(one_block(*block, 0.0, least, 25, floor))
        else:
            c = one_block(*block, float(c), least, 13, floor, 13)
    return np.float32(c)


def convert(value, dtype, rounding=round):
    """`round` goes to nearest even, `int` toward zero."""
    if not math.isfinite(value) or value == 0:
        return float(value)
    bits, least, most = {"fp16": (10, -14, 16), "bf16": (7, -126, 128), "tf32": (10, -126, 128)}[
        dtype
    ]
    place = Fraction(2) ** (exponent(value, least) - bits)
    result = float(rounding(Fraction(float(value)) / place) * place)
    return result if abs(result) < 2**most else result * math.inf


def corrected_dot(a, b, c, dtype, arch, op, correction, rounding):
    scale, step = (2048, 16) if dtype == "fp16" else (1, 8)
    nearest = round if dtype == "fp16" else lambda x: int(x + Fraction(1 if x > 0 else -1, 2))
    high = [[convert(v, dtype, nearest) for v in side] for side in (a, b)]
    low = [
        [convert(scale * (float(v) - h), dtype, nearest) for v, h in zip(*pair)]
        for pair in zip((a, b), high)
    ]
    x, dx = np.float32(c), 0

    def core(left, right, start):
        return dot(left[0][p : p + step], right[1][p : p + step], start, dtype, arch, op)

    for p in range(0, len(a), step):  # noqa: B007
        x = x + core(high, high, 0) if rounding == "rn" else core(high, high, x)
        if correction:
            dx = core(high, low, core(low, high, dx))
    return np.float32(float(x) + float(dx) / scale)


def same_bits(a, b):
    """Any NaN equals any other."""
    a, b = (np.where(np.isnan(x), np.float32("nan"), x) for x in (a, b))
    return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
