#include "ucxx/link.hpp"

#include <ucxx/utils/ucx.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "common/error.hpp"
#include "ucxx/descriptors.hpp"
#include "ucxx/logged_errors.hpp"

namespace gx {
namespace {

/// Keeps one busy peer from starving the others and the command queue.
constexpr int kStepsPerTurn = 16;
/// A smaller body is copied through the card's queue.
constexpr size_t kLeastRegistered = 8192;

ucxx::AmReceiverCallbackInfo frameReceiver() { return {"gpu-exchange", 0}; }

/// Not Context::hasCudaSupport(), which says yes even without a driver.
bool knowsDeviceMemory(ucxx::Context& context) {
  ucp_context_attr_t attributes{};
  attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
  ucxx::utils::ucsErrorThrow(ucp_context_query(context.getHandle(), &attributes));
  return (attributes.memory_types & (uint64_t{1} << UCS_MEMORY_TYPE_CUDA)) != 0;
}

bool isRdma(const std::string& transport) { return transport.starts_with("rc_") || transport.starts_with("dc_"); }

/// Over the others UCX would copy each fragment itself, and block this thread while it did.
bool reachesDevices(const std::string& transport) { return transport == "cuda_ipc" || isRdma(transport); }

}  // namespace

Link::Link(uint32_t id, ucxx::Context& context, std::vector<Event>& events)
    : id_(id),
      events_(events),
      context_(context.getHandle()),
      knowsDeviceMemory_(knowsDeviceMemory(context)),
      worker_(context.workerBuilder().build()) {
  ucxx::utils::ucsErrorThrow(ucp_worker_get_efd(worker_->getHandle(), &descriptor_));
  // Registered before anyone learns the address.
  worker_->registerAmReceiverCallback(frameReceiver(), [this](const std::shared_ptr<ucxx::Request>& request, ucp_ep_h) {
    if (request->getStatus() != UCS_OK) return;
    const auto frame = request->getRecvBuffer();
    events_.push_back({Event::Type::Frame, id_, 0, {static_cast<const char*>(frame->data()), frame->getSize()}});
  });
  events_.push_back({Event::Type::Opened, id_, 0, std::string(worker_->addressBuilder().build()->getStringView())});
}

Link::~Link() {
  // The peer may be gone, which has been reported already.
  const LoggedErrors ignored;
  close();
  for (int step = 0; step < kStepsPerTurn; ++step) {
    worker_->progressOnce();
    worker_->cancelInflightRequests();
  }
  // UCX never completes some transfers whose peer died halfway, and each request would keep the worker alive.
  for (auto& [number, transfer] : transfers_) {
    if (transfer.request && !transfer.request->isCompleted()) transfer.request->callback(nullptr, UCS_ERR_CANCELED);
  }
  // Both prune cancelled requests, which otherwise hold the worker in a reference cycle.
  worker_->cancelInflightRequests();
  if (endpoint_) std::ignore = endpoint_->getCancelingSize();

  std::vector<BufferRef> buffers;
  buffers.reserve(transfers_.size());
  for (auto& [number, transfer] : transfers_) buffers.push_back(std::move(transfer.buffer));
  transfers_.clear();
  trial_.reset();
  endpoint_.reset();
  // UCX may touch a buffer until its worker is gone.
  worker_.reset();
}

void Link::close() {
  if (std::exchange(closed_, true)) return;
  const LoggedErrors ignored;
  failed_ = true;
  if (endpoint_) endpoint_->closeBlocking();
  for (auto& [number, transfer] : transfers_) {
    if (transfer.request) transfer.request->cancel();
  }
  if (trial_) trial_->cancel();
}

bool Link::drain() {
  const LoggedErrors ignored;
  for (int step = 0; step < kStepsPerTurn && isMovingDeviceMemory(); ++step) {
    if (!worker_->progressOnce()) break;
  }
  return !isMovingDeviceMemory();
}

void Link::connect(const std::string& address) {
  UcxDescriptors::reserve(0);
  // A transport that fails here is no loss if another works.
  const LoggedErrors log;
  try {
    endpoint_ = worker_->endpointBuilder(ucxx::AddressBuilder(address).build()).endpointErrorHandling(true).build();
  } catch (const std::exception& error) {
    return fail(log.explain(error.what()));
  }
  endpoint_->setCloseCallback([this](ucs_status_t status, const auto&) { fail(ucs_status_string(status)); }, nullptr);
  const std::set<std::string> names = transports();
  usesCard_ = std::ranges::any_of(names, isRdma);
  carriesDeviceMemory_ = knowsDeviceMemory_ && std::ranges::any_of(names, reachesDevices);
  if (carriesDeviceMemory_) events_.push_back({Event::Type::MayBeDirect, id_, 0, {}});
  std::string joined;
  for (const std::string& name : names) {
    if (!name.starts_with("cuda")) joined += (joined.empty() ? "" : ",") + name;
  }
  events_.push_back({Event::Type::Connected, id_, 0, joined});
}

void Link::expectTrial(const Device& device, std::vector<size_t> sizes) {
  if (!carriesDeviceMemory_) throw std::logic_error("the link cannot carry device memory");
  trial_.emplace(worker_->getHandle(), device, std::move(sizes));
}

void Link::sendTrial() {
  if (!trial_) throw std::logic_error("no trial has begun");
  trial_->send(endpoint_->getHandle());
}

std::set<std::string> Link::transports() const {
  std::array<ucp_transport_entry_t, 16> entries{};
  ucp_ep_attr_t attributes{};
  attributes.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
  attributes.transports = {entries.data(), entries.size(), sizeof(ucp_transport_entry_t)};
  ucxx::utils::ucsErrorThrow(ucp_ep_query(endpoint_->getHandle(), &attributes));

  std::set<std::string> names;
  for (unsigned i = 0; i < attributes.transports.num_entries; ++i) names.insert(entries[i].transport_name);
  return names;
}

template <typename Builder>
void Link::start(int64_t transfer, Builder builder, BufferRef buffer) {
  // UCX would read or write the address as if it were the host's.
  if (buffer->pool().kind() == MemoryKind::Device && !carriesDeviceMemory_)
    throw std::logic_error("the link cannot carry device memory");
  Transfer& entry = transfers_[transfer];
  entry.buffer = std::move(buffer);
  // May run within build(), and must not destroy its own request; so it only takes a note.
  builder.callbackFunction(
      [this, transfer](ucs_status_t status, const auto&) { finished_.emplace_back(transfer, status); });
  entry.request = builder.build();
}

/// UCX registers just the bytes that it moves, and again whenever a body reaches beyond them. This leaves the whole of
/// the pool's block in its cache, from which the block drops out when it is unmapped. UCX does the same for a device's
/// slabs.
void Link::registerWhole(const Buffer& body) const {
  if (!usesCard_ || body.pool().kind() == MemoryKind::Device || body.size() < kLeastRegistered) return;
  ucp_mem_map_params_t block{};
  block.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
  block.address = body.whole() ? body.whole()->data() : body.data();
  block.length = body.capacity();
  ucp_mem_h handle = nullptr;
  if (ucp_mem_map(context_, &block, &handle) != UCS_OK)
    throw Error("LIMIT_EXCEEDED", "memory could not be registered with the RDMA card; see ulimit -l");
  ucp_mem_unmap(context_, handle);
}

void Link::sendFrame(BufferRef frame) {
  auto builder = endpoint_->amSendBuilder(frame->data(), frame->size(), UCS_MEMORY_TYPE_HOST);
  builder.receiverCallbackInfo(frameReceiver());
  start(--lastFrame_, std::move(builder), std::move(frame));
}

void Link::sendBody(int64_t transfer, uint64_t tag, BufferRef body) {
  registerWhole(*body);
  auto builder = endpoint_->tagSendBuilder(body->data(), body->size(), ucxx::Tag{tag});
  start(transfer, std::move(builder), std::move(body));
}

void Link::receiveBody(int64_t transfer, uint64_t tag, BufferRef body) {
  registerWhole(*body);
  auto builder = endpoint_->tagRecvBuilder(body->data(), body->size(), ucxx::Tag{tag}, ucxx::TagMaskFull);
  start(transfer, std::move(builder), std::move(body));
}

void Link::cancelReceive(int64_t transfer) {
  const auto entry = transfers_.find(transfer);
  if (entry == transfers_.end()) return;
  entry->second.cancelled = true;
  entry->second.request->cancel();
}

bool Link::progress() {
  int steps = 0;
  // Stopping at the first completion gets the news out while the next body is still on its way.
  while (steps < kStepsPerTurn && worker_->progressOnce()) {
    ++steps;
    if (!finished_.empty()) break;
  }
  reap();
  if (auto report = trial_ ? trial_->takeReport() : std::nullopt) {
    events_.push_back({Event::Type::Tried, id_, 0, std::move(*report)});
  }
  return steps > 0;
}

void Link::reap() {
  for (const auto& [number, status] : std::exchange(finished_, {})) {
    const auto entry = transfers_.find(number);
    if (entry == transfers_.end()) continue;
    if (status != UCS_OK && !entry->second.cancelled) {
      // The buffer stays held: after some failures UCX goes on reading it.
      fail(ucs_status_string(status));
      continue;
    }
    if (number > 0 && status == UCS_OK) events_.push_back({Event::Type::Transferred, id_, number, {}});
    transfers_.erase(entry);
  }
}

bool Link::isMovingDeviceMemory() const {
  if (!carriesDeviceMemory_) return false;
  if (trial_ && trial_->isUnderWay()) return true;
  return std::ranges::any_of(transfers_, [](const auto& entry) {
    const Transfer& transfer = entry.second;
    return transfer.buffer->pool().kind() == MemoryKind::Device && transfer.request && !transfer.request->isCompleted();
  });
}

// Arming queues a CUDA callback behind each copy. Nothing waits for that callback, which uses the worker's memory.
bool Link::arm() { return !isMovingDeviceMemory() && worker_->arm(); }

void Link::fail(const std::string& reason, Event::Type type) {
  if (!std::exchange(failed_, true)) events_.push_back({type, id_, 0, reason});
}

}  // namespace gx
