// Stands in for UCX's CUDA support. Whatever lists this library before libucp calls these in place of libucp's own.
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <sstream>
#include <string>
#include <string_view>

#include "memory.hpp"
#include "api.hpp"

using namespace gx::emulator;

namespace {

std::atomic<bool> cudaRequested;

bool isDirect() {
  const char* mode = std::getenv("EMULATOR_UCX");
  return cudaRequested && mode != nullptr && std::string_view(mode) == "direct";
}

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
  counters.directBytes += size;
  return size > 0 ? location.allocation->reach(buffer, size) : buffer;
}

bool isOnFaultedDevice(const void* buffer) {
 const Location location = locate(buffer);
 return location.onDevice() && scheduler().hasFaulted(location.allocation->device());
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
  if (isOnFaultedDevice(buffer)) return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
 return ORIGINAL(ucp_tag_send_nbx)(ep, translate(buffer, count), count, tag, param);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag, ucp_tag_t tag_mask,
                                  const ucp_request_param_t* param) {
  if (isOnFaultedDevice(buffer)) return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
 return ORIGINAL(ucp_tag_recv_nbx)(worker, translate(buffer, count), count, tag, tag_mask, param);
}
