"""Partitions by a stable sort in each GPU library at hand: stable_sort.py FOLDER gpu|cpu COUNT...

FOLDER holds four Int64 columns in `input`. For each count it holds the rows' partitions in `COUNT.numbers`, and our
partitions end to end in `COUNT.ours`. Prints JSON. With `cpu`, NumPy takes the place of CuPy.
"""

import importlib
import json
import statistics
import sys
import time
from pathlib import Path

folder, on_gpu, counts = Path(sys.argv[1]), sys.argv[2] == "gpu", sys.argv[3:]


class ArrayLibrary:
    """CuPy, or NumPy, whose functions it shares."""

    def __init__(self):
        self.module = importlib.import_module("cupy" if on_gpu else "numpy")
        self.synchronize()

    def load(self, name: str, dtype: str):
        return self.module.asarray(importlib.import_module("numpy").fromfile(folder / name, dtype))

    def partition(self, columns, numbers):
        order = self.module.argsort(numbers, kind="stable")
        return [column[order] for column in columns]

    def synchronize(self) -> None:
        if on_gpu:
            self.module.cuda.Device().synchronize()


class Torch:
    def __init__(self):
        self.module = importlib.import_module("torch")
        self.synchronize()

    def load(self, name: str, dtype: str):
        values = self.module.frombuffer(bytearray((folder / name).read_bytes()), dtype=getattr(self.module, dtype))
        return values.to("cuda" if on_gpu else "cpu")

    def partition(self, columns, numbers):
        order = self.module.sort(numbers, stable=True).indices
        return [column[order] for column in columns]

    def synchronize(self) -> None:
        if on_gpu:
            self.module.cuda.synchronize()


def compare(library, count: str) -> dict:
    columns = list(library.load("input", "int64").reshape(4, -1))
    numbers = library.load(f"{count}.numbers", "int16")
    seconds = []
    for _ in range(12):
        library.synchronize()
        start = time.perf_counter()
        theirs = library.partition(columns, numbers)
        library.synchronize()
        seconds.append(time.perf_counter() - start)
    ours = library.load(f"{count}.ours", "int64").reshape(4, -1)
    return {
        "library": f"{library.module.__name__} {library.module.__version__}",
        "count": int(count),
        "differences": sum(int((a != b).sum()) for a, b in zip(theirs, ours)),
        # The first rounds compile kernels and fill pools.
        "seconds": statistics.median(seconds[3:]),
    }


results, missing = [], []
for make in (ArrayLibrary, Torch):
    try:
        library = make()
    except Exception as error:
        # Each library has its own ways to say that it is absent, or that it was built for another device.
        missing.append(f"{type(error).__name__}: {error}".splitlines()[0])
        continue
    results += [compare(library, count) for count in counts]
print(json.dumps({"results": results, "missing": missing}))
