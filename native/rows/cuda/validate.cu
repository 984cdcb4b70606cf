#include "cuda/loops.cuh"

#include <vector>

#include "rows/cuda/validate.hpp"
#include "rows/flaw.hpp"
#include "rows/format.hpp"

namespace gx {
namespace kernels {

/// The rows of one node, in all the sources.
struct CheckJob {
  size_t node;
  const FlatColumn* const* columns;
  const Range* rows;
  int64_t threadsEach;
  Count threads;
};

__device__ inline void run(const CheckJob& job, Share share) {
  const int64_t thread = share.firstItem();
  if (thread >= job.threads.get()) return;
  const FlatColumn& column = *job.columns[thread / job.threadsEach];
  const Range own = job.rows[thread / job.threadsEach];
  const int64_t referents = referentsOf(column);
  for (int64_t i = thread % job.threadsEach; i < own.count; i += job.threadsEach) {
    const Flaw flaw = flawAt(column, own[i], referents);
    if (flaw != Flaw::None) return report(job.threads.status, Problem::Flawed, job.node, static_cast<int64_t>(flaw));
  }
}

const Range* elementsOf(Batch& batch, const FlatColumn* const* lists, int64_t sources, const Range* rows) {
  auto* elements = batch.scratch<Range>(sources);
  forEach(batch, batch.count(sources), [=] __device__(int64_t i) { elements[i] = lists[i]->elements(rows[i]); });
  return elements;
}

void checkAllNull(Batch& batch, size_t suspect, const uint8_t* validity, Range bits) {
  const Count count = batch.count(bits.count);
  forEach(batch, count, [=] __device__(int64_t i) {
    if (bitAt(validity, bits[i])) report(count.status, Problem::Flawed, suspect, static_cast<int64_t>(Flaw::NullCount));
  });
}

}  // namespace kernels

namespace {

bool canBeFlawed(const Layout& layout) {
  return layout.kind != Kind::Null && layout.kind != Kind::Bits && layout.kind != Kind::Fixed;
}

/// Collects the checks of many nodes for one launch.
class Validator {
 public:
  explicit Validator(Batch& batch) : batch_(batch) {}

  void add(const Layout& layout, std::span<Column* const> columns, std::span<const Range> rows) {
    if (!columns.empty()) add(layout, columns, batch_.upload(rows), std::ranges::max(rows, {}, &Range::count).count);
  }

  void flush() {
    queueAll(batch_, jobs_, [](const kernels::CheckJob& job) { return dividedUp(job.threads.capacity, kThreads); });
  }

 private:
  static constexpr int64_t kEnoughThreads = int64_t{1} << 18;

  void addWhole(const Layout& layout, std::span<Column* const> columns) {
    std::vector<Range> rows;
    for (const Column* column : columns) rows.push_back({0, column->length});
    add(layout, columns, rows);
  }

  /// `rows` are on the device, and none has many more than `longest`.
  void add(const Layout& layout, std::span<Column* const> columns, const Range* rows, int64_t longest) {
    if (!canBeFlawed(layout)) return;
    const auto sources = static_cast<int64_t>(columns.size());
    const FlatColumn* const* flat = batch_.described(columns);
    if (layout.kind != Kind::Struct && layout.kind != Kind::FixedList) {
      const int64_t threadsEach = std::min(longest, std::max<int64_t>(kEnoughThreads / sources, kLanes));
      jobs_.push_back({layout.index, flat, rows, threadsEach, batch_.count(sources * threadsEach)});
    }
    if (layout.kind == Kind::Dictionary) return addWhole(layout.children[0], DictionarySources(columns).chunks);

    for (size_t i = 0; i < layout.children.size(); ++i) {
      const Layout& child = layout.children[i];
      if (!canBeFlawed(child)) continue;
      const std::vector<Column*> children = childrenAt(columns, i);
      if (layout.kind == Kind::DenseUnion) {
        addWhole(child, children);
      } else if (layout.isList()) {
        // The list's offsets are followed only once they have been checked.
        flush();
        const int64_t longestChild = std::ranges::max(children, {}, &Column::length)->length;
        add(child, children, kernels::elementsOf(batch_, flat, sources, rows), longestChild);
      } else {
        add(child, children, rows, longest);
      }
    }
  }

  Batch& batch_;
  std::vector<kernels::CheckJob> jobs_;
};

}  // namespace

void validateOnDevice(Batch& batch, const Layout& layout, std::span<Column* const> columns,
                      std::span<const Range> rows) {
  Validator validator(batch);
  validator.add(layout, columns, rows);
  validator.flush();
}

std::span<uint8_t> DeviceConformer::filled(int64_t size, uint8_t value) {
  return {size == 0 ? nullptr : batch_.filled<uint8_t>(size, value), static_cast<size_t>(size)};
}

void DeviceConformer::requireNoValue(const Column& column) {
  kernels::checkAllNull(batch_, suspects_.size(), column.validity.data(), {column.bitOffset, column.length});
  suspects_.push_back(column.layout);
}

void DeviceConformer::requireReadable(const Column& column) {
  column.layout->fail("INTERNAL", "cannot gain or lose a dictionary on the device");
}

}  // namespace gx
