"""The contraction template: matmuls and convolutions of every shape, as register tiles of running sums."""
