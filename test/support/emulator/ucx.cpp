// Stands in for UCX's CUDA support. Whatever lists this library before libucp calls these in place of libucp's own.
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <cstring>
#include <sstream>
#include <string>
#include <string_view>

#include "api.hpp"
#include "memory.hpp"
#include "ucx_copies.hpp"

using namespace gx::emulator;

namespace {

std::atomic<bool> cudaRequested;

bool isDirect() {
  const char* mode = std::getenv("EMULATOR_UCX");
  return cudaRequested && mode != nullptr && std::string_view(mode) == "direct";
}

/// UCX offers CUDA IPC even where it cannot open a peer's memory, and then copies fragments through the host.
bool isZeroCopy(size_t size) { return static_cast<double>(size) >= setting("EMULATOR_ZERO_COPY_FROM", 0); }

template <auto* Function>
auto* original(const char* name) {
  static void* const symbol = [&] {
    void* library = dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD);
    if (library == nullptr) die("%s was called, but UCX is not loaded", name);
    return dlsym(library, name);
  }();
  return reinterpret_cast<decltype(Function)>(symbol);
}
#define ORIGINAL(function) original<function>(#function)

/// Like UCX, this waits for no stream.
template <typename Byte>
Byte* translate(Byte* buffer, size_t size) {
  const Location location = locate(buffer);
  if (!location.onDevice() || !isDirect()) return buffer;
  if (size > 0 && !location.holds(buffer, size)) die("transfer out of bounds: %zu bytes at %p", size, buffer);
  if (isZeroCopy(size)) counters.directBytes += size;
  return size > 0 ? location.allocation->reach(buffer, size) : buffer;
}

bool isBroken(const void* buffer) {
  const Location location = locate(buffer);
  if (!location.onDevice()) return false;
  return scheduler().hasFaulted(location.allocation->device()) || setting("EMULATOR_UCX_FAILS", 0) != 0;
}

}  // namespace

ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value) {
  if (std::string_view(name) != "TLS" || *value == '^') return ORIGINAL(ucp_config_modify)(config, name, value);
  std::istringstream list(value);
  std::string kept;
  for (std::string transport; std::getline(list, transport, ',');) {
    if (transport == "cuda_copy" || transport == "cuda_ipc") {
      cudaRequested = true;
    } else {
      kept += (kept.empty() ? "" : ",") + transport;
    }
  }
  return ORIGINAL(ucp_config_modify)(config, name, kept.c_str());
}

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr) {
  const ucs_status_t status = ORIGINAL(ucp_context_query)(context, attr);
  if (status == UCS_OK && isDirect() && (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) != 0) {
    attr->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
  }
  return status;
}

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t* attr) {
  if (!isDirect() || (attr->field_mask & UCP_EP_ATTR_FIELD_TRANSPORTS) == 0) return ORIGINAL(ucp_ep_query)(ep, attr);
  ucp_transports_t& transports = attr->transports;
  const unsigned capacity = transports.num_entries;
  const ucs_status_t status = ORIGINAL(ucp_ep_query)(ep, attr);
  if (status != UCS_OK || transports.num_entries == capacity) return status;
  for (unsigned i = 0; i < transports.num_entries; ++i) {
    if (std::string_view(transports.entries[i].transport_name) != "sysv") continue;
    transports.entries[transports.num_entries++] = {"cuda_ipc", "cuda"};
    break;
  }
  return status;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param) {
  if (isBroken(buffer)) return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
  return ORIGINAL(ucp_tag_send_nbx)(ep, translate(buffer, count), count, tag, param);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag, ucp_tag_t tag_mask,
                                  const ucp_request_param_t* param) {
  if (isBroken(buffer)) return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
  const ucp_request_param_t used = locate(buffer).onDevice() ? endingInCopy(worker, *param) : *param;
  return ORIGINAL(ucp_tag_recv_nbx)(worker, translate(buffer, count), count, tag, tag_mask, &used);
}

/// What really went in fragments over shared memory is described as CUDA IPC would be.
ucs_status_t ucp_request_query(void* request, ucp_request_attr_t* attr) {
  const ucs_status_t status = ORIGINAL(ucp_request_query)(request, attr);
  if (status != UCS_OK || !isDirect() || (attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING) == 0) return status;
  constexpr std::string_view kLength = " length ";
  char* length = std::strstr(attr->debug_string, kLength.data());
  char* protocol = nullptr;
  if (length == nullptr || !isZeroCopy(std::strtoull(length + kLength.size(), &protocol, 10))) return status;
  const size_t room = attr->debug_string_size - (protocol - attr->debug_string);
  std::snprintf(protocol, room, " zero-copy flushed write to remote cuda_ipc/cuda");
  return status;
}

unsigned ucp_worker_progress(ucp_worker_h worker) {
  const unsigned work = ORIGINAL(ucp_worker_progress)(worker);
  return work + pollCopies(worker);
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker) {
  // UCX would queue a callback behind the copy, and does not wait for it before it frees the worker.
  if (isCopying(worker)) die("%s", "a worker was armed during a copy of device memory");
  return ORIGINAL(ucp_worker_arm)(worker);
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
  releaseCopies();
  return ORIGINAL(ucp_ep_close_nbx)(ep, param);
}

void ucp_worker_destroy(ucp_worker_h worker) {
  // UCX would unmap the peer's memory under the copy.
  if (isCopying(worker)) die("%s", "a worker was destroyed during a copy of device memory");
  ORIGINAL(ucp_worker_destroy)(worker);
}
