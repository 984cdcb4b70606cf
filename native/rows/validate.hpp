#pragma once

#include "rows/column.hpp"

namespace gx {

/// Throws CORRUPT_DATA unless the buffers and children are large enough for the lengths. Reads no buffer.
void validateSizes(const Column& column);
void validateSizes(const Column& column, Range rows);

/// Throws CORRUPT_DATA unless `rows`, and all that they refer to, can be read within the buffers.
void validate(const Column& column, Range rows);

/// validate() for a table. In the same pass it notes the columns whose strings have one size in `rows`, as codes and
/// identifiers do, and those whose views are all inline.
void validateAndSurvey(Column& table, Range rows, size_t threads);

}  // namespace gx
