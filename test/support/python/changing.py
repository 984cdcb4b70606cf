"""Inputs for the tests that change them while they are being read."""

import pyarrow as pa


def write_stream(table, path, compression=None):
    with pa.ipc.new_stream(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)


def write_named_rows(folder, rows):
    names = pa.array([f"{'row ' * 20}{row}" for row in range(rows)])
    table = pa.table({"id": pa.array(range(rows), pa.int32()), "name": names})
    write_stream(table, f"{folder}/plain")
    write_stream(table, f"{folder}/lz4", "lz4")


def write_layouts(folder, rows):
    """A file for each layout in which one buffer leads into another. Returns their names."""
    words = [b"w" * (row % 29) + b"%d" % (row % 1000) for row in range(rows)]
    some_words = [None if row % 5 == 0 else word for row, word in enumerate(words)]
    plain, codes = pa.array(words), pa.array([row % 2 for row in range(rows)], pa.int8())
    columns = {
        "strings": plain,
        "large strings": pa.array(some_words, pa.large_binary()),
        "codes": pa.array([b"%03d" % (row % 1000) for row in range(rows)]),
        "identifiers": pa.array([b"%09d" % row for row in range(rows)]),
        "views": pa.array(some_words, pa.binary_view()),
        "inline views": pa.array([word[-8:] for word in words], pa.binary_view()),
        "lists": pa.array([[word] * (row % 3) for row, word in enumerate(words)]),
        "small dictionary": pa.array([word[:4] for word in words]).dictionary_encode(),
        "dictionary": pa.array(some_words).dictionary_encode(),
        "sparse union": pa.UnionArray.from_sparse(codes, [plain, codes]),
        "dense union": pa.UnionArray.from_dense(codes, pa.array(range(rows), pa.int32()), [plain, codes]),
    }
    for name, column in columns.items():
        write_stream(pa.table({"value": column}), f"{folder}/{name}")
    return list(columns)
