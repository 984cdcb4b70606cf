#pragma once

#include <functional>

#include "rows/column.hpp"

namespace gx {

/// Throws CORRUPT_DATA unless the buffers and children are large enough for the lengths. Reads no buffer.
void validateSizes(const Column& column);
void validateSizes(const Column& column, Range rows);

/// Throws CORRUPT_DATA unless `rows`, and all that they refer to, can be read within the buffers.
void validate(const Column& column, Range rows);

/// validate() for a table. In the same pass it notes the columns whose strings have one size in `rows`, as codes and
/// identifiers do, and those whose views are all inline. Other strings, of the fields that `mayWait`, are only marked
/// as unchecked: the caller validates each block of them as it first reads it, and so fetches it from memory once less.
void validateAndSurvey(Column& table, Range rows, size_t threads, const std::function<bool(size_t field)>& mayWait);

}  // namespace gx
