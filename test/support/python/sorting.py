"""Tables to sort, and pyarrow's verdict on the results."""

import datetime
import decimal
import random

import pyarrow as pa

RANKS = 3


def _types(rng):
    def extremes(low, high):
        return lambda: rng.choice([low, high, 0, rng.randint(low, high), rng.randint(0, 3)])

    def text():
        return rng.choice(["", "a\0", "prefix!", "prefix!\0", "prefix!x", "\uffff" * 4]) + "é" * rng.randint(0, 2)

    def scaled(digits):
        return lambda: decimal.Decimal(f"{rng.randint(-9, 9) * 10 ** rng.randint(0, digits)}e-2")

    def real():
        return rng.choice([0.0, float("inf"), -float("inf"), rng.uniform(-9, 9), rng.randint(-2, 2)])

    return [
        (pa.int8(), extremes(-128, 127)),
        (pa.int64(), extremes(-(2**63), 2**63 - 1)),
        (pa.uint16(), extremes(0, 2**16 - 1)),
        (pa.uint64(), extremes(0, 2**64 - 1)),
        (pa.float32(), real),
        (pa.float64(), real),
        (pa.bool_(), lambda: rng.random() < 0.5),
        (pa.string(), text),
        (pa.large_string(), text),
        (pa.string_view(), text),
        (pa.dictionary(pa.int16(), pa.string()), text),
        (pa.binary(9), lambda: bytes(rng.choice([0, 255]) for _ in range(9))),
        (pa.decimal128(38, 2), scaled(26)),
        (pa.decimal256(60, 2), scaled(26)),
        (pa.date32(), lambda: datetime.date(1970, 1, 1) + datetime.timedelta(rng.randint(-50, 50))),
        (pa.timestamp("us"), lambda: rng.randint(-(10**15), 10**15)),
    ]


def write_cases(folder):
    """Writes each rank's input, and returns the keys of each case. Every type leads twice."""
    rng = random.Random(7)
    types = _types(rng)
    cases = []
    for case, first in enumerate(types + types[1:] + types[:1]):
        columns = {"a": first, "b": rng.choice(types)}
        for rank in range(RANKS):
            rows = rng.randint(0, 900)
            data = {
                name: pa.array([None if rng.random() < 0.1 else make() for _ in range(rows)], type_)
                for name, (type_, make) in columns.items()
            }
            table = pa.table({**data, "row": pa.array(range(rank * 1000, rank * 1000 + rows), pa.int32())})
            with pa.ipc.new_stream(f"{folder}/{case}-{rank}.arrows", table.schema) as writer:
                writer.write_table(table, max_chunksize=200)
        nulls_first = rng.random() < 0.5
        cases.append([{"column": name, "descending": rng.random() < 0.5, "nullsFirst": nulls_first} for name in columns])
    return cases


def _read(path):
    table = pa.ipc.open_stream(path).read_all()
    # pyarrow sorts neither of these.
    plain = [
        field.with_type(pa.string()) if pa.types.is_dictionary(field.type) or field.type == pa.string_view() else field
        for field in table.schema
    ]
    return table.cast(pa.schema(plain))


def check_cases(folder, cases):
    """The cases whose keys are not in pyarrow's order, or whose rows are not the input's."""
    wrong = []
    for case, keys in enumerate(cases):
        given = pa.concat_tables(_read(f"{folder}/{case}-{rank}.arrows") for rank in range(RANKS))
        ours = _read(f"{folder}/{case}-sorted.arrows")
        expected = given.sort_by(
            [(key["column"], "descending" if key["descending"] else "ascending") for key in keys],
            null_placement="at_start" if keys[0]["nullsFirst"] else "at_end",
        )
        if not (ours.select(["a", "b"]).equals(expected.select(["a", "b"])) and ours.sort_by("row").equals(given)):
            wrong.append(f"{case}: {given.schema.types} by {keys}")
    return wrong
