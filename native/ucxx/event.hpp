#pragma once

#include <cstdint>
#include <string>

namespace gx {

/// News from the progress thread. Mirrored in src/native/types.ts.
struct Event {
  enum class Type : uint8_t {
    /// `bytes` is the worker's address.
    Opened,
    /// UCX accepts device memory, and has a transport that may move it directly. Comes before Connected, if at all.
    MayBeDirect,
    /// `bytes` names the transports in use, separated by commas.
    Connected,
    /// `bytes` is the report of a DirectTrial.
    Tried,
    /// `bytes` is a control frame.
    Frame,
    /// The transfer numbered `transfer` succeeded.
    Transferred,
    /// `bytes` is the reason. Pending transfers will never be reported.
    Failed,
    /// Like Failed, where the process has reached a limit of the system's, which `bytes` names.
    Exhausted,
    /// The link's last event.
    Closed,
  };

  Type type;
  uint32_t link;
  int64_t transfer = 0;
  std::string bytes;
};

}  // namespace gx
