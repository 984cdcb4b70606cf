"""A second implementation of the portable hash, written from docs/types.md, on the mmh3 package."""

import functools
import math
import struct

import mmh3
from pyarrow import types

from values import is_list, is_text, values

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def fold(hashes):
    return functools.reduce(lambda a, b: a ^ ((b + 0x9E3779B9 + (a << 6) + (a >> 2)) & 0xFFFFFFFF), hashes)


def int64(number):
    return (number % 2**64).to_bytes(8, "little")


def key_bytes(type_, value):
    if types.is_boolean(type_):
        return bytes([value])
    if is_text(type_):
        return value
    if types.is_floating(type_):
        (number,) = struct.unpack({2: "<e", 4: "<f", 8: "<d"}[len(value)], value)
        return int64(0x7FF8000000000000) if math.isnan(number) else struct.pack("<d", number + 0.0)
    number = int.from_bytes(value, "little", signed=not types.is_unsigned_integer(type_))
    if types.is_decimal(type_):
        return number.to_bytes(16 if -(2**127) <= number < 2**127 else 32, "little", signed=True)
    if types.is_date(type_):
        return int64(number * (86_400 * 10**9 if types.is_date32(type_) else 10**6))
    return int64(number if types.is_integer(type_) else number * NANOSECONDS[type_.unit])


def hash_of(type_, value, seed):
    type_ = getattr(type_, "storage_type", type_)
    if value is None:
        return 0xFFFFFFFF
    if types.is_dictionary(type_):
        return hash_of(type_.value_type, value, seed)
    if types.is_struct(type_):
        return fold(hash_of(field.type, item, seed) for field, item in zip(type_, value))
    if is_list(type_):
        length = mmh3.hash(int64(len(value)), seed, signed=False)
        return fold([length, *(hash_of(type_.field(0).type, item, seed) for item in value)])
    return mmh3.hash(key_bytes(type_, value), seed, signed=False)


def placements(table, keys, count, seed=0):
    columns = [[hash_of(table[key].type, value, seed) for value in values(table[key])] for key in keys]
    return [fold(hashes) % count for hashes in zip(*columns)]
