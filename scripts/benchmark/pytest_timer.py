"""A program that prints how many more milliseconds of processor time pytest takes in one folder than in another.

Its arguments are the two folders, the number of pairs of runs, and pytest's options. Each folder has a site-packages of
its own. It imports nothing of kbroker.
"""

import gc
import os
import sys
import time
from importlib import import_module

import pytest
from _pytest.config import default_plugins


def pytest_ms(folder: str, options: list[str]) -> float:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.chdir(folder)
        sys.path.append(os.path.join(folder, "site-packages"))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        started = time.process_time()
        status = pytest.main(["-q", *options, "test_nothing.py"])
        os.write(writing, str((time.process_time() - started) * 1000).encode())
        os._exit(status)
    os.close(writing)
    with open(reading) as pipe:
        figure = pipe.read()
    if os.waitpid(child, 0)[1]:
        raise RuntimeError(f"pytest failed in {folder}")
    return float(figure)


def main(one: str, other: str, pair_count: str, *options: str) -> None:
    for name in default_plugins:
        import_module(f"_pytest.{name}")
    gc.freeze()  # or a full collection of pytest's own objects would land in some runs and not in others
    order = [one, other]
    for _ in range(int(pair_count)):
        taken = {folder: pytest_ms(folder, list(options)) for folder in order}
        print(taken[one] - taken[other], flush=True)
        order.reverse()


if __name__ == "__main__":
    main(*sys.argv[1:])
