"""The code that is measured. It can be any module of your repository."""

import numpy as np


def rms_norm(x, w, fused):
    squares = np.einsum("ij,ij->i", x, x) if fused else (x * x).sum(axis=1)
    y = x / np.sqrt(squares / x.shape[1] + 1e-6)[:, None]
    y *= w
    return y
