"""Noise: processes that burst between sleeping, spinning and flooding the caches."""

import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

LONGEST_S = 3600


@contextmanager
def neighbours(count):
    processes = [subprocess.Popen([sys.executable, __file__]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


if __name__ == "__main__":
    parent, end = os.getppid(), time.monotonic() + LONGEST_S
    memory = np.ones((16, 1 << 19))  # 64 MiB
    while os.getppid() == parent and time.monotonic() < end:
        time.sleep(random.uniform(0.005, 0.1))
        floods, until = random.random() < 0.5, time.monotonic() + random.uniform(0.005, 0.1)
        while time.monotonic() < until:
            if floods:
                memory[random.randrange(16)] += 1
