"""Polars' hash and partition_by, batch by batch: partition.py PATH KEY COUNT PASSES [ipc].

With ipc, it also writes each part as an IPC stream in memory. Prints seconds for each pass.
"""

import io
import json
import sys
import time

import polars as pl
import pyarrow as pa

path, key, count, passes = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
writes = sys.argv[5:] == ["ipc"]
table = pa.ipc.open_file(pa.OSFile(path)).read_all()
frames = [pl.from_arrow(batch) for batch in table.to_batches()]

sink = io.BytesIO()
seconds = []
for _ in range(passes):
    start, rows = time.perf_counter(), 0
    for frame in frames:
        keyed = frame.with_columns((pl.col(key).hash() % count).alias("partition"))
        for piece in keyed.partition_by("partition", include_key=False):
            rows += piece.height
            if writes:
                sink.seek(0)
                piece.write_ipc_stream(sink)
    seconds.append(time.perf_counter() - start)
    assert rows == table.num_rows
print(json.dumps(seconds))
