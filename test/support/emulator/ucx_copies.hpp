// UCX moves device memory with a copy on a CUDA stream. It asks after that copy whenever its worker is progressed, and
// neither cancelling the request nor closing the endpoint ends it.
#pragma once

#include <ucp/api/ucp.h>

namespace gx::emulator {

/// Parameters for a receive whose callback is put off, once its bytes have come, for as long as such a copy lasts.
ucp_request_param_t endingInCopy(ucp_worker_h worker, const ucp_request_param_t& given);
/// Returns how many copies have ended.
unsigned pollCopies(ucp_worker_h worker);
bool isCopying(ucp_worker_h worker);
/// Ends what emulatorHoldUcxCopies() began.
void releaseCopies();

}  // namespace gx::emulator
