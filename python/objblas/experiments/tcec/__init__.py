"""The study of tensor-core methods on two matrices."""
