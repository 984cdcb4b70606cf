#include "ucxx/direct_trial.hpp"

#include <ucxx/utils/ucx.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

namespace gx {
namespace {

constexpr ucp_request_param_t kDefaults{};

ucs_status_t statusOf(const auto& request) { return request ? ucp_request_check_status(request.get()) : UCS_OK; }

bool isPending(const auto& requests) {
  return std::ranges::any_of(requests, [](const auto& request) { return statusOf(request) == UCS_INPROGRESS; });
}

std::string describe(void* request) {
  std::array<char, 512> text{};
  ucp_request_attr_t attributes{};
  attributes.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE;
  attributes.debug_string = text.data();
  attributes.debug_string_size = text.size();
  if (request == nullptr || ucp_request_query(request, &attributes) != UCS_OK) return {};
  return text.data();
}

}  // namespace

// A size serves as its own tag. That puts it in stream 0, which no body has.
DirectTrial::DirectTrial(ucp_worker_h worker, const Device& device, std::vector<size_t> sizes)
    : worker_(worker), memory_(device.trialMemory()), sizes_(std::move(sizes)) {
  if (std::ranges::any_of(sizes_, [](size_t size) { return size > Device::TrialMemory::kSize; })) {
    throw std::logic_error("a trial transfer is too large");
  }
  for (const size_t size : sizes_) {
    receives_.push_back(started(ucp_tag_recv_nbx(worker_, memory_.target, size, size, ~ucp_tag_t{0}, &kDefaults)));
  }
}

void DirectTrial::send(ucp_ep_h endpoint) {
  for (const size_t size : sizes_) {
    sends_.push_back(started(ucp_tag_send_nbx(endpoint, memory_.source, size, size, &kDefaults)));
  }
}

std::optional<std::string> DirectTrial::takeReport() {
  for (const auto* requests : {&receives_, &sends_}) {
    for (const Request& request : *requests) {
      if (const ucs_status_t status = statusOf(request); status != UCS_INPROGRESS) ucxx::utils::ucsErrorThrow(status);
    }
  }
  if (!isPending(receives_)) receives_.clear();
  if (sends_.empty() || isPending(sends_)) return std::nullopt;
  std::string report;
  for (const Request& request : std::exchange(sends_, {})) report += describe(request.get()) + "\n";
  return report;
}

bool DirectTrial::isUnderWay() const { return isPending(receives_) || isPending(sends_); }

void DirectTrial::cancel() {
  for (const Request& request : receives_) {
    if (request) ucp_request_cancel(worker_, request.get());
  }
}

DirectTrial::Request DirectTrial::started(ucs_status_ptr_t result) {
  if (UCS_PTR_IS_ERR(result)) ucxx::utils::ucsErrorThrow(UCS_PTR_STATUS(result));
  return Request(result);
}

}  // namespace gx
