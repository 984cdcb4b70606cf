"""A table that takes each of the kernels' fast paths, and pyarrow's verdict on its pieces."""

import decimal
import glob
import random

import pyarrow as pa
import pyarrow.compute as pc

ROWS = 70_003


def write_table(path):
    rng = random.Random(3)
    letters = "".join(rng.choice("abcdefgh") for _ in range(6000))

    def text(*sizes):
        def make():
            # Now and then one is longer than the stage that strings are collected in.
            size = 5000 if len(sizes) > 1 and max(sizes) > 12 and rng.random() < 0.0005 else rng.choice(sizes)
            start = rng.randrange(1000)
            return letters[start : start + size]

        return make

    mixed = text(0, 1, 4, 11, 12, 13, 31, 32, 33, 63, 64, 65, 100)
    makers = {
        "int8": (pa.int8(), lambda: rng.randint(-128, 127)),
        "int16": (pa.int16(), lambda: rng.randint(-999, 999)),
        "int32": (pa.int32(), lambda: rng.randint(-(2**31), 2**31 - 1)),
        "int64": (pa.int64(), lambda: rng.randint(-(2**63), 2**63 - 1)),
        "decimal": (pa.decimal128(30, 0), lambda: decimal.Decimal(rng.randint(-(10**25), 10**25))),
        "flag": (pa.bool_(), lambda: rng.random() < 0.5),
        "short": (pa.string(), text(0, 3, 9, 33)),
        "mixed": (pa.large_string(), mixed),
        "inline": (pa.string_view(), text(0, 1, 7, 12)),
        "short view": (pa.string_view(), text(4, 12, 17)),
        "mixed view": (pa.string_view(), mixed),
        "coded": (pa.dictionary(pa.int16(), pa.string()), text(1)),
        "record": (pa.struct([("n", pa.int64()), ("s", pa.string())]), lambda: {"n": rng.randrange(99), "s": mixed()}),
    }
    columns = {"row": pa.array(range(ROWS), pa.int32())}
    for name, (type_, make) in makers.items():
        columns[name] = pa.array([make() for _ in range(ROWS)], type_)
        columns[f"{name}?"] = pa.array([None if rng.random() < 0.2 else make() for _ in range(ROWS)], type_)
    for size in (1, 3, 4, 10, 70):
        columns[f"code {size}"] = pa.array([make() for make in [text(size)] for _ in range(ROWS)])
    table = pa.table(columns)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def _plain(table):
    """pyarrow cannot take rows of views, and compares dictionaries by their indices."""
    fields = [
        field.with_type(pa.string()) if pa.types.is_dictionary(field.type) or field.type == pa.string_view() else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def check_pieces(source, pattern, first_row):
    """For each file of pieces, whether they are valid and hold the source's rows from `first_row` on, once each."""
    given = _plain(pa.ipc.open_stream(source).read_all())
    verdicts = []
    for path in glob.glob(pattern):
        pieces = pa.ipc.open_stream(path).read_all()
        pieces.validate(full=True)
        rows = pieces["row"]
        has_all = rows.take(pc.sort_indices(rows)).equals(given["row"].slice(first_row))
        verdicts.append(has_all and _plain(pieces).equals(given.take(rows)))
    return verdicts
