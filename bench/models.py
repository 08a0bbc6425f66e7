"""objblas inside a model, between the framework's own operations: python bench/models.py

Each case runs with the framework's product, and with `objblas.gemm` in its place. PyTorch's cases
run in a process of their own, since its threads serve objblas once it is loaded.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import peers  # noqa: F401 - it frees OpenBLAS to choose its kernels

# isort: split
import numpy as np

import objblas
from objblas.measure.timer import Task, Timer

Case = tuple[str, Callable[[], Any], Callable[[], Any]]  # its name, theirs and ours
SIZES = ((1, 1024), (16, 256), (128, 1024), (1024, 512))  # tokens, and the model's width
HEAD_SIZE = 64


def products(multiply: Callable[..., Any], between: Callable[..., Any], x: Any, w: Any) -> Any:
    for _ in range(8):
        x = between(multiply(x, w))
    return x


def numpy_cases() -> Iterator[Case]:
    def between_products(x: Any) -> Any:
        return np.tanh(x @ mixing)

    chance = np.random.default_rng(0)
    for tokens, width in SIZES:
        x = chance.standard_normal((tokens, width), np.float32)
        w, mixing = chance.standard_normal((2, width, width), np.float32) / np.float32(width**0.5)
        for name, between in (("tanh", np.tanh), ("NumPy's own product", between_products)):
            both = (partial(products, each, between, x, w) for each in (np.matmul, objblas.gemm))
            yield f"NumPy, {name} between products | {tokens} x {width}", *both


def torch_cases() -> Iterator[Case]:
    import torch
    from torch.nn import functional

    def layer(linear: Callable[..., Any], attend: Callable[..., Any], own: Any, x: Any) -> Any:
        mixed = linear(own.norm1(x), own.self_attn.in_proj_weight, own.self_attn.in_proj_bias)
        heads = mixed.view(1, len(x), 3, -1, HEAD_SIZE).permute(2, 0, 3, 1, 4)
        attended = attend(*heads).transpose(1, 2).reshape(x.shape)
        x = x + linear(attended, *own.self_attn.out_proj.parameters())
        hidden = functional.gelu(linear(own.norm2(x), *own.linear1.parameters()))
        return x + linear(hidden, *own.linear2.parameters())

    def our_linear(x: Any, weight: Any, bias: Any) -> Any:
        return objblas.gemm(x, weight.T).add_(bias)

    torch.set_grad_enabled(False)
    attentions = (
        partial(functional.scaled_dot_product_attention, is_causal=True),
        partial(objblas.attention, causal=True),
    )
    for tokens, width in SIZES:
        x, w = torch.randn(tokens, width), torch.randn(width, width) / width**0.5
        multiplies = (torch.matmul, objblas.gemm)
        both = (partial(products, each, functional.gelu, x, w) for each in multiplies)
        yield f"PyTorch, gelu between products | {tokens} x {width}", *both
        own = torch.nn.TransformerEncoderLayer(width, width // HEAD_SIZE, 4 * width)
        linears = (functional.linear, our_linear)
        both = (partial(layer, *each, own, x) for each in zip(linears, attentions))
        yield f"PyTorch, a transformer layer | {tokens} x {width}", *both


def repeated(call: Callable[[], Any], pool: str) -> Task:
    return Task(lambda calls: [call() for _ in range(calls)] and None, pool)


def main(framework: str = "") -> None:
    if not framework:
        print("| between other operations | tokens x width | theirs | objblas over it |")
        print("|---|---|---|---|", flush=True)
        for each in ("numpy", "torch"):
            subprocess.run([sys.executable, __file__, each], check=True)
        return
    for name, theirs, ours in {"numpy": numpy_cases, "torch": torch_cases}[framework]():
        assert np.allclose(ours(), theirs(), atol=1e-3), name
        tasks = [repeated(theirs, "theirs"), repeated(ours, "ours")]
        their_time, our_time = (x.median for x in Timer(0.01, rounds=7).measure(tasks, 21))
        print(f"| {name} | {1e3 * their_time:.3g} ms | {their_time / our_time:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
