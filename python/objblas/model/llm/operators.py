"""The flops and least bytes of a language model's operators, on one of its devices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .config import Attention, LanguageModel, Matrix


class Operator(NamedTuple):
    """Summed over the layers that have it."""

    name: str
    flops: float
    bytes: float


@dataclass(frozen=True)
class Deployment:
    model: LanguageModel
    activation: float  # bytes of one element, as the next two
    weight: float
    cached: float
    tp: int = 1

    def __post_init__(self) -> None:
        heads, kv_heads = self.model.heads, self.model.kv_heads
        if heads % self.tp or (kv_heads % self.tp and self.tp % kv_heads):
            raise ValueError(
                f"`tp` {self.tp} cannot share out {heads} heads and {kv_heads} key heads"
            )

    @property
    def kv_heads(self) -> int:
        """Devices that outnumber the key heads each hold a copy of one."""
        return max(1, self.model.kv_heads // self.tp)

    def step(self, batch: int, queries: int, keys: int) -> list[Operator]:
        """Prefill has as many queries as keys, and decoding one. The last token gets logits."""
        *inner, head = self.model.matrices
        tokens = batch * queries
        lookup = tokens * self.model.hidden * (self.weight + self.activation)
        found = [Operator("embedding", 0, lookup)]
        for matrix in inner:
            if matrix.name == "attention out":
                found += [
                    self._attention(own, batch, queries, keys) for own in self.model.attention
                ]
            found.append(self.product(matrix, tokens))
        return [operator for operator in (*found, self.product(head, batch)) if operator.bytes]

    def product(self, matrix: Matrix, tokens: int) -> Operator:
        inputs, outputs = self._sizes(matrix)
        # Each token picks its experts evenly at random. Only those that some token picks are read.
        touched = matrix.experts * (1 - (1 - matrix.chosen / matrix.experts) ** tokens)
        rows = tokens * matrix.chosen
        weights = touched * outputs * (inputs + matrix.bias) * self.weight
        moved = weights + rows * (inputs + outputs) * self.activation
        return Operator(
            matrix.name, matrix.layers * 2 * rows * inputs * outputs, matrix.layers * moved
        )

    def weight_bytes(self) -> float:
        model, count = self.model, 0.0
        for matrix in model.matrices:
            inputs, outputs = self._sizes(matrix)
            count += matrix.layers * matrix.experts * outputs * (inputs + matrix.bias)
        return (count + model.embedding / self.tp + model.small) * self.weight

    def cache_bytes(self, tokens: int) -> float:
        """Of one sequence. A layer with a window keeps no more than that."""
        return sum(
            own.layers * min(tokens, own.window or tokens) * self._cached_bytes(own)
            for own in self.model.attention
        )

    def exchanged_bytes(self, tokens: int) -> float:
        """What each device sends in a ring all-reduce after every attention and MLP."""
        vectors = 2 * self.model.layers * tokens * self.model.hidden * self.activation
        return 2 * (self.tp - 1) / self.tp * vectors

    def _sizes(self, matrix: Matrix) -> tuple[float, float]:
        if matrix.cut == "outputs":
            shared = matrix.kv_outputs * self.kv_heads / self.model.kv_heads
            return matrix.inputs, (matrix.outputs - matrix.kv_outputs) / self.tp + shared
        return matrix.inputs / (self.tp if matrix.cut else 1), matrix.outputs

    def _cached_bytes(self, attention: Attention) -> float:
        """For a token in one layer. A latent is whole on every device."""
        plain = self.kv_heads * (attention.key_size + attention.value_size)
        return (sum(attention.latent) if attention.latent else plain) * self.cached

    def _attention(self, attention: Attention, batch: int, queries: int, keys: int) -> Operator:
        heads, width = self.model.heads // self.tp, attention.key_size + attention.value_size
        seen = min(keys, attention.window or keys)
        a_key = self._cached_bytes(attention)
        if queries == 1:
            pairs, read = seen, seen
            if (
                attention.latent
            ):  # the queries are projected into the latent space, not the cache out of it
                width = 2 * attention.latent[0] + attention.latent[1]
        else:
            pairs, read = keys * seen - seen * (seen - 1) // 2, keys
            if attention.latent:
                a_key = heads * width * self.activation
        moved = read * a_key + queries * heads * width * self.activation
        times = attention.layers * batch
        return Operator(attention.name, times * 2 * heads * width * pairs, times * moved)
