"""Ten NumPy functions of rows. More work is more rows, of which the answer keeps the first hundred."""

import numpy as np

RTOL = 1e-3
ROWS = 100


def _softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


CALLS = {
    "tanh": (1024, np.tanh),
    "polynomial": (512, lambda x: (x * x + 2 * x) * x + 1),
    "softmax": (1024, _softmax),
    "running sum": (512, lambda x: np.cumsum(x, axis=1)),
    "sort": (1024, lambda x: np.sort(x, axis=1)),
    "fft": (1024, lambda x: np.abs(np.fft.rfft(x))),
    "products": (256, lambda x: np.einsum("ij,kj->ik", x, x[:64])),
    "python loop": (64, lambda x: np.array([sum(value * value for value in row) for row in x.tolist()])),
    "median": (2048, lambda x: np.median(x, axis=1)),
    "memory": (1 << 16, lambda x: np.einsum("ij,ij->i", x, x)),
}


def make(name, rng):
    return rng.standard_normal((ROWS + 10, CALLS[name][0]), np.float32)


def expected(name, x):
    return function(name, 0)(x)


def function(name, more):
    rows, compute = round(ROWS * (1 + more)), CALLS[name][1]
    return lambda x: compute(x[:rows])[:ROWS]
