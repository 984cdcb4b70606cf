"""Arrays as plain Python values that compare bit for bit: NaNs, extreme times and all."""

import pyarrow as pa
from pyarrow import types


def is_list(type_):
    return types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_) or types.is_map(type_)


def is_text(type_):
    return any(word in str(type_) for word in ("string", "binary")) and type_.num_fields == 0


def values(array):
    """Fixed-width values are their bytes; lists are lists, structs tuples, and unions pairs of code and value."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in values(chunk)]
    type_, rows = array.type, range(len(array))
    if isinstance(type_, pa.BaseExtensionType):
        return values(array.storage)
    if types.is_dictionary(type_):
        dictionary = values(array.dictionary)
        return [None if index is None else dictionary[index] for index in array.indices.to_pylist()]
    if types.is_null(type_) or types.is_boolean(type_) or is_text(type_) or len(array) == 0:
        return [value.encode() if isinstance(value, str) else value for value in array.to_pylist()]
    if types.is_union(type_):
        children = {code: values(array.field(i)) for i, code in enumerate(type_.type_codes)}
        codes = array.buffers()[1].to_pybytes()[array.offset :]
        at = memoryview(array.buffers()[2]).cast("i")[array.offset :] if type_.mode == "dense" else rows
        return [(codes[row], children[codes[row]][at[row]]) for row in rows]

    if types.is_struct(type_):
        fields = [values(array.field(i)) for i in range(type_.num_fields)]
        present = [tuple(field[row] for field in fields) for row in rows]
    elif is_list(type_):
        elements = values(array.values)
        if types.is_fixed_size_list(type_):
            offsets = [(array.offset + row) * type_.list_size for row in range(len(array) + 1)]
        else:
            offsets = array.offsets.to_pylist()
        present = [elements[offsets[row] : offsets[row + 1]] for row in rows]
    else:
        width = type_.bit_width // 8
        data = array.buffers()[1].to_pybytes()[array.offset * width :]
        present = [data[row * width : (row + 1) * width] for row in rows]
    return [value if valid else None for value, valid in zip(present, array.is_valid().to_pylist())]
