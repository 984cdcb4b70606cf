"""pyarrow's verdict on what gpu-exchange wrote. Each check raises AssertionError, or returns a count of what it saw."""

import collections
import glob
import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import portable
from values import values


def read(path, **parquet_options):
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        table = pq.ParquetFile(path, **parquet_options).read()
    else:
        table = (pa.ipc.open_file if magic == b"ARRO" else pa.ipc.open_stream)(path).read_all()
    table.validate(full=True)
    return table


def assert_rows(actual, expected, rows, label):
    """`actual` has exactly these rows of `expected`, in order, and its schema with the metadata."""
    assert actual.schema.equals(expected.schema, check_metadata=True), f"{label}: {actual.schema} != {expected.schema}"
    assert actual.num_rows == len(rows), f"{label}: {actual.num_rows} rows, not {len(rows)}"
    for i, field in enumerate(expected.schema):
        if str(field.type) in ("month_interval", "day_time_interval"):
            # These have no array class in Python.
            same = actual.select([i]).equals(expected.select([i]).take(pa.array(rows, pa.int64())))
        else:
            wanted = values(expected.column(i))
            same = values(actual.column(i)) == [wanted[row] for row in rows]
        assert same, f"{label}: {field} differs"


def check_partitions(manifest):
    """Each result holds the rows of its input that the hash, or without keys a round robin, puts there."""
    with open(manifest) as file:
        results = json.load(file)
    for result in results:
        table, count = read(result["path"]), len(result["outputs"])
        table = table.slice(result.get("start", 0), result.get("end", table.num_rows) - result.get("start", 0))
        if result.get("keys"):
            placed = portable.placements(table, result["keys"], count, result["seed"])
        else:
            placed = [row % count for row in range(table.num_rows)]
        for partition, path in enumerate(result["outputs"]):
            assert_rows(read(path), table, [row for row, p in enumerate(placed) if p == partition], path)
    return len(results)


def parts_in(folder):
    return [read(path) for path in sorted(glob.glob(glob.escape(folder) + "/*"))]


def check_flights(source, folder):
    expected, parts = pq.read_table(source), parts_in(folder)
    for partition, part in enumerate(parts):
        origins = pa.table({"origin": pc.unique(part["origin"])})
        assert set(portable.placements(origins, ["origin"], len(parts))) == {partition}
    order = [(name, "ascending") for name in expected.column_names]
    assert pa.concat_tables(parts).sort_by(order).equals(expected.sort_by(order))
    return [part.num_rows for part in parts]


def rows_of(table):
    return collections.Counter(map(repr, zip(*map(values, table.columns))))


def check_shuffled(source, folder, parquet_options=None):
    """The files in `folder` together have the rows of `source`, in any order, and its types."""
    expected, parts = read(source, **(parquet_options or {})), parts_in(folder)
    for part in parts:
        assert part.schema.names == expected.schema.names
        assert part.schema.types == expected.schema.types, f"{part.schema} != {expected.schema}"
    assert sum(map(rows_of, parts), collections.Counter()) == rows_of(expected), f"{folder} differs from {source}"
    return expected.num_rows


def read_with_each(folder):
    """The rows in `folder` as pyarrow, Polars and DuckDB each read them, sorted, with times as text."""
    import duckdb
    import polars as pl

    paths = sorted(glob.glob(glob.escape(folder) + "/*"))
    is_parquet = paths[0].endswith(".parquet")
    table = pa.concat_tables(parts_in(folder))
    frames = [(pl.read_parquet if is_parquet else pl.read_ipc)(path) for path in paths]
    relation = duckdb.read_parquet(paths) if is_parquet else duckdb.from_arrow(table)
    readings = {
        "pyarrow": table.to_pylist(),
        "polars": [row for frame in frames for row in frame.to_dicts()],
        "duckdb": [dict(zip(relation.columns, row)) for row in relation.fetchall()],
    }
    rows = {name: json.loads(json.dumps(sorted(rows, key=lambda row: row["id"]), default=str)) for name, rows in readings.items()}
    return {**rows, "types": {field.name: str(field.type) for field in table.schema}}


def portable_hashes(path):
    table = read(path)
    return {name: portable.placements(table, [name], 2**32) for name in table.column_names}


def first_column(path):
    return pq.read_schema(path).names[0]


def footer_value(path, key):
    return pq.read_metadata(path).metadata[key.encode()].decode()
