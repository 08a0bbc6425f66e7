"""Each GPU's tensor core, after Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores"."""

from typing import NamedTuple

from ..kernels.tensor import TensorUnit

_NO_FLOOR = -400  # below any product's exponent


_LEAST_EXPONENTS = {"fp16": -14, "bf16": -126, "tf32": -126, "e4m3": -6, "e5m2": -14}
INPUT_TYPES = tuple(_LEAST_EXPONENTS)
FP8_TYPES = ("e4m3", "e5m2")


class Fp8Unit(NamedTuple):
    block: int
    fraction_bits: int
    sum_bits: int
    adds_c_after: bool = False  # in float32, to nearest


class TensorCore(NamedTuple):
    capability: int  # 80 is sm_80
    half_block: int  # products summed at once, for fp16 and bf16
    tf32_blocks: dict[str, int]  # the same for tf32, by op
    fraction_bits: int  # kept below the largest term's exponent
    lowest_exponent: int
    preset: str
    fp8: Fp8Unit | None = None


_AMPERE_TF32, _HOPPER_TF32 = {"wmma": 4, "mma": 4}, {"wmma": 4, "mma": 8}
ARCHITECTURES = {
    "v100": TensorCore(70, 4, {}, 23, _NO_FLOOR, "v100"),
    "a100": TensorCore(80, 8, _AMPERE_TF32, 24, -132, "a100-40"),
    "ada": TensorCore(89, 8, _AMPERE_TF32, 24, -132, "rtx4090", Fp8Unit(16, 13, 13)),
    "h100": TensorCore(90, 16, _HOPPER_TF32, 25, -133, "h100", Fp8Unit(32, 13, 13)),
    "b200": TensorCore(100, 16, _HOPPER_TF32, 25, -133, "b200", Fp8Unit(32, 25, 23, True)),
}


def tensor_unit(arch: str, dtype: str, op: str, step: int | None = None) -> TensorUnit:
    """The unit that takes `step` products an instruction; by default, one block."""
    found = ARCHITECTURES[arch]
    if dtype != "fp16" and found.capability < 80:
        raise ValueError(f"{arch} has no {dtype}: its tensor cores take fp16 only")
    if op == "mma" and found.capability < 75:
        raise ValueError(f"{arch} has no op='mma', which needs sm_75; use op='wmma'")
    floor, least = found.lowest_exponent, _LEAST_EXPONENTS[dtype]
    if dtype in FP8_TYPES:
        if not found.fp8:
            raise ValueError(f"{arch} has no {dtype}; ada, h100 and b200 have fp8")
        block, fraction_bits, sum_bits, adds_c_after = found.fp8
        return TensorUnit(
            block, fraction_bits, floor, least, step or block, adds_c_after, sum_bits=sum_bits
        )
    block = found.tf32_blocks[op] if dtype == "tf32" else found.half_block
    step = step or block
    return TensorUnit(min(block, step), found.fraction_bits, floor, least, step)
