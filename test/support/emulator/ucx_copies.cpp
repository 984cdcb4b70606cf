#include "ucx_copies.hpp"

#include <algorithm>
#include <list>
#include <memory>

#include "common.hpp"
#include "controls.hpp"

namespace gx::emulator {
namespace {

// A copy lasts for a number of polls and not for a time, so that tests do not depend on the machine's speed.
constexpr int kUsualPolls = 3;
constexpr int kPollsAfterHold = 40;

struct Copy {
  ucp_worker_h worker;
  ucp_tag_recv_nbx_callback_t callback;
  void* userData;
  void* request = nullptr;
  ucp_tag_recv_info_t info{};
  int pollsLeft = kUsualPolls;
};

std::atomic<bool> isHeld;

/// A worker stays on one thread.
std::list<Copy>& copies() {
  thread_local std::list<Copy> underWay;
  return underWay;
}

void onReceived(void* request, ucs_status_t status, const ucp_tag_recv_info_t* info, void* pending) {
  const std::unique_ptr<Copy> copy(static_cast<Copy*>(pending));
  if (status != UCS_OK) return copy->callback(request, status, info, copy->userData);
  copy->request = request;
  copy->info = *info;
  if (isHeld) copy->pollsLeft = kPollsAfterHold;
  copies().push_back(*copy);
  ++counters.ucxCopies;
}

}  // namespace

ucp_request_param_t endingInCopy(ucp_worker_h worker, const ucp_request_param_t& given) {
  if ((given.op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) == 0) return given;
  ucp_request_param_t param = given;
  param.op_attr_mask |= UCP_OP_ATTR_FIELD_USER_DATA;
  param.cb.recv = onReceived;
  param.user_data = new Copy{worker, given.cb.recv, given.user_data};
  return param;
}

unsigned pollCopies(ucp_worker_h worker) {
  if (isHeld) return 0;
  std::list<Copy> ended;
  for (auto next = copies().begin(); next != copies().end();) {
    const auto copy = next++;
    if (copy->worker == worker && --copy->pollsLeft == 0) ended.splice(ended.end(), copies(), copy);
  }
  for (const Copy& copy : ended) copy.callback(copy.request, UCS_OK, &copy.info, copy.userData);
  return ended.size();
}

bool isCopying(ucp_worker_h worker) { return std::ranges::count(copies(), worker, &Copy::worker) > 0; }

void releaseCopies() { isHeld = false; }

}  // namespace gx::emulator

void emulatorHoldUcxCopies() { gx::emulator::isHeld = true; }
