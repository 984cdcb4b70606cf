"""Writes the benchmark's inputs as Arrow files: make_data.py ints|PARQUET PATH ROWS BATCH_ROWS [plain]"""

import random
import sys

import pyarrow as pa
import pyarrow.parquet as pq

kind, path, rows, batch_rows = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
if kind == "ints":
    generator = random.Random(1)

    def column() -> pa.Array:
        values = b"".join(generator.randbytes(8 * min(65536, rows - done)) for done in range(0, rows, 65536))
        return pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(values)])

    table = pa.table({name: column() for name in "abcd"})
else:
    table = pq.read_table(kind).slice(0, rows)
    if sys.argv[5:] == ["plain"]:
        fields = [field.with_type(pa.string()) if field.type == pa.string_view() else field for field in table.schema]
        table = table.cast(pa.schema(fields))
    table = table.combine_chunks()

with pa.ipc.new_file(path, table.schema) as writer:
    writer.write_table(table, max_chunksize=batch_rows)
print(table.nbytes)
