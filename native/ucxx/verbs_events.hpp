#pragma once

namespace gx {

/// A card may report the end of a queue pair twice: when its peer dies, and again when UCX closes it. UCX queues its
/// clean-up for each report, and the second runs on freed memory. So UCX is shown only the first. To be called once a
/// context has loaded UCX's modules.
void dropRepeatedVerbsEvents();

}  // namespace gx
