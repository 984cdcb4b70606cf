"""DuckDB's ORDER BY on every core, from Arrow batches to Arrow batches: sort.py PATH KEY PASSES. Prints seconds for each pass."""

import json
import sys
import time

import duckdb
import pyarrow as pa

path, key, passes = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = pa.ipc.open_file(pa.OSFile(path)).read_all()
connection = duckdb.connect()
connection.register("input", table)

seconds = []
for _ in range(passes):
    start = time.perf_counter()
    batches = connection.sql(f'SELECT * FROM input ORDER BY "{key}"').to_arrow_reader()
    rows = sum(batch.num_rows for batch in batches)
    seconds.append(time.perf_counter() - start)
    assert rows == table.num_rows
print(json.dumps(seconds))
