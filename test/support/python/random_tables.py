"""Seeded random tables of every type that apache-arrow can describe."""

import json
import random
import sys

import pyarrow as pa
from pyarrow import types

from values import is_list, is_text

UNITS = ("s", "ms", "us", "ns")
INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
LEAVES = [
    *INTEGERS,
    *(pa.null(), pa.bool_(), pa.bool_(), pa.float16(), pa.float32(), pa.float64(), pa.date32(), pa.date64()),
    *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()) * 2,
    *(pa.binary(3), pa.binary(0), pa.uuid(), pa.month_day_nano_interval()),
    *(pa.decimal32(9, 2), pa.decimal64(18, -1), pa.decimal128(38, 10), pa.decimal256(76, 0)),
    *(pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.timestamp("us", "Europe/Paris")),
    *map(pa.timestamp, UNITS),
    *map(pa.duration, UNITS),
]


class Generator(random.Random):
    def type(self, depth):
        if depth == 0 or self.random() < 0.5:
            return self.choice(LEAVES)
        child = self.type(depth - 1)
        fields = [pa.field("a", child, metadata={"é": "ü"}), pa.field("b", self.type(depth - 1))]
        # The format has no dictionary of dictionaries.
        plain = child.value_type if types.is_dictionary(child) else getattr(child, "storage_type", child)
        dictionary = pa.dictionary(self.choice(INTEGERS[1:4] + INTEGERS[5:]), plain)
        return self.choice(
            [
                *(pa.list_(child), pa.large_list(child), pa.list_(child, self.randrange(4)), pa.map_(pa.string(), child)),
                *(pa.struct(fields), pa.sparse_union(fields, [5, 2]), pa.dense_union(fields, [0, 127])),
                *(dictionary, dictionary),
            ]
        )

    def array(self, type_, rows, nullable=True):
        share = self.choice([0, 0, 0.3, 0.3, 0.3, 1]) if nullable else 0
        valid = [self.random() >= share for _ in range(rows)]
        bitmap = pa.array(valid, pa.bool_()).buffers()[1] if share else None

        def build(buffers, children=None):
            return pa.Array.from_buffers(type_, rows, [bitmap, *buffers], children=children)

        def column(items, item_type):
            return pa.array([item if ok else None for item, ok in zip(items, valid)], item_type)

        if types.is_null(type_):
            return pa.nulls(rows)
        if isinstance(type_, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(type_, self.array(type_.storage_type, rows))
        if types.is_dictionary(type_):
            size = self.choice([1, 5, 200])
            indices = column([self.randrange(size) for _ in valid], type_.index_type)
            return pa.DictionaryArray.from_arrays(indices, self.array(type_.value_type, size))
        if types.is_union(type_):
            return self.union(type_, rows)
        if types.is_struct(type_):
            return build([], [self.array(field.type, rows, field.nullable) for field in type_])
        if types.is_fixed_size_list(type_):
            return build([], [self.array(type_.value_type, rows * type_.list_size)])
        if is_list(type_):
            # Null rows may own elements too.
            offsets = [0]
            for _ in valid:
                offsets.append(offsets[-1] + self.randrange(4))
            buffer = pa.array(offsets, pa.int64() if types.is_large_list(type_) else pa.int32()).buffers()[1]
            return build([buffer], [self.array(type_.field(0).type, offsets[-1], type_.field(0).nullable)])
        if is_text(type_) and not types.is_fixed_size_binary(type_):
            sizes = [self.choice([0, 1, 2, 3, 5, 11, 12, 13, 33, 70]) for _ in valid]
            return column(["".join(self.choices("abcé", k=size)) for size in sizes], type_)
        if types.is_decimal(type_):
            numbers = [self.randrange(-(limit := 10 ** self.randint(1, type_.precision)) + 1, limit) for _ in valid]
            return build([pa.py_buffer(b"".join(n.to_bytes(type_.byte_width, "little", signed=True) for n in numbers))])
        if types.is_time(type_) or types.is_date64(type_):
            return column([self.randrange(86_400) * (86_400_000 if types.is_date64(type_) else 1) for _ in valid], type_)
        return build([pa.py_buffer(self.randbytes((rows * type_.bit_width + 7) // 8))])

    def union(self, type_, rows):
        variants = [self.randrange(2) for _ in range(rows)]
        buffers = [None, pa.py_buffer(bytes(type_.type_codes[variant] for variant in variants))]
        lengths = [rows, rows]
        if type_.mode == "dense":
            lengths, offsets = [0, 0], []
            for variant in variants:
                offsets.append(lengths[variant])
                lengths[variant] += 1
            buffers.append(pa.array(offsets, pa.int32()).buffers()[1])
        children = [self.array(field.type, length) for field, length in zip(type_, lengths)]
        return pa.Array.from_buffers(type_, rows, buffers, children=children)


def write_cases(folder, seed, count):
    """Writes `count` IPC streams, and returns how each is to be sliced and partitioned."""
    cases = []
    for number in range(count):
        generator = Generator(seed * 1_000_000 + number)
        fields = [pa.field(f"c{i}", generator.type(3)) for i in range(generator.randint(1, 5))]
        schema = pa.schema(fields, metadata={"case": str(number)})
        sizes = [generator.choice([0, 1, 7, 9, 64, 150]) for _ in range(generator.randint(1, 3))]
        compression = generator.choice([None, None, None, "lz4", "zstd"])
        path = f"{folder}/{number}.arrows"
        with pa.ipc.new_stream(path, schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            for rows in sizes:
                batch = pa.record_batch([generator.array(field.type, rows) for field in fields], schema=schema)
                batch.validate(full=True)
                writer.write_batch(batch)

        hashable = [field.name for field in fields if not any(word in str(field.type) for word in ("union", "interval"))]
        start = min(generator.choice([0, 1, 7, 9]), sum(sizes))
        cases.append(
            {
                "path": path,
                "compressed": compression is not None,
                "keys": generator.sample(hashable, min(len(hashable), generator.randint(1, 3))),
                "count": generator.choice([1, 2, 3, 8, 17]),
                "seed": generator.choice([0, 0, 2**32 - 5]),
                "start": start,
                "end": generator.randint((start + sum(sizes)) // 2, sum(sizes)),
            }
        )
    return cases


if __name__ == "__main__":
    with open(f"{sys.argv[1]}/cases.json", "w") as listing:
        json.dump(write_cases(sys.argv[1], 3, 200), listing)
