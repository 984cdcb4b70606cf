#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "memory/device.hpp"

namespace gx {

/// Sends device memory of several sizes each way, to learn how UCX moves it. Its list of transports does not tell:
/// it finds out whether it can reach a peer's memory only when it first has to. UCXX cannot say how a finished request
/// went, so these are UCX's own. Must be destroyed before the worker.
class DirectTrial {
 public:
  /// Posts the receives. The peer must use the same sizes.
  DirectTrial(ucp_worker_h worker, const Device& device, std::vector<size_t> sizes);

  /// Once the peer has posted its receives.
  void send(ucp_ep_h endpoint);
  /// Once, when all has been sent: UCX's description of each send, a line for each. Throws if a transfer has failed.
  std::optional<std::string> takeReport();
  [[nodiscard]] bool isUnderWay() const;
  /// Gives up the receives for which nothing has come.
  void cancel();

 private:
  struct Release {
    void operator()(void* request) const { ucp_request_free(request); }
  };
  /// Null if it was over at once.
  using Request = std::unique_ptr<void, Release>;

  static Request started(ucs_status_ptr_t result);

  ucp_worker_h worker_;
  Device::TrialMemory memory_;
  std::vector<size_t> sizes_;
  std::vector<Request> receives_;
  std::vector<Request> sends_;
};

}  // namespace gx
