#pragma once

#include "cuda/loops.cuh"

#include "rows/cuda/write.hpp"

// The strips of all the columns and pieces are cut into tasks, and each warp of one launch takes a task. So a strip is
// looked up once for a warp, however many there are.
namespace gx::kernels {

constexpr unsigned kWarps = kThreads / kLanes;
/// The units or rows of a task.
constexpr int64_t kTaskItems = 256;

struct Task {
  const Writer& writer;
  Strip strip;
  /// The positions of the rows that fill the strip.
  Range rows;
  /// Which of the strip's tasks this is, and how many it has.
  int64_t index;
  int64_t count;
};

template <typename Body>
__global__ void __launch_bounds__(kThreads, 4)
    tasksKernel(const Writer* writers, const Strip* strips, int64_t stripCount, Body body) {
  const int64_t task = (int64_t{blockIdx.x} * kWarps) + (threadIdx.x / kLanes);
  if (task >= strips[stripCount].firstTask) return;
  const Strip* strip = strips + lastAtMost(0, stripCount, task, [=](int64_t i) { return strips[i].firstTask; });
  const Writer& writer = writers[strip->writer];
  const int64_t* bounds = writer.cells.level.bounds + strip->segment;
  const int64_t first = strip->firstTask;
  body(Task{writer, *strip, {bounds[0], bounds[1] - bounds[0]}, task - first, strip[1].firstTask - first});
}

/// Every lane of a warp calls `body(task)`.
template <typename Body>
void forEachTask(Batch& batch, const Writer* writers, const Strips& strips, Body body) {
  if (strips.tasks == 0) return;
  const Work::Staged<Strip> staged = batch.stage<Strip>(strips.list.size() + 1);
  *std::ranges::copy(strips.list, staged.host).out = {.firstTask = strips.tasks};
  queue(batch, tasksKernel<Body>, dividedUp(strips.tasks, kWarps), kThreads, writers, staged.device,
        static_cast<int64_t>(strips.list.size()), body);
}

}  // namespace gx::kernels
