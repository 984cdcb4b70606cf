#pragma once

#include <ucxx/api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "memory/buffer.hpp"
#include "ucxx/direct_trial.hpp"
#include "ucxx/event.hpp"

namespace gx {

/// A worker with one endpoint. Workers are never shared between peers: a shared one mispairs endpoints after an
/// abandoned dial, and on shared memory one dead sender wedges it for all. Used only on the progress thread.
class Link {
 public:
  Link(uint32_t id, ucxx::Context& context, std::vector<Event>& events);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  void connect(const std::string& address);
  /// The two steps of a DirectTrial, whose report comes as an event.
  void expectTrial(const Device& device, std::vector<size_t> sizes);
  void sendTrial();

  /// A frame must fit one eager fragment: UCX never completes a longer message whose sender dies.
  void sendFrame(BufferRef frame);
  /// The peer must have posted its receive, since UCX buffers unexpected messages without bound.
  void sendBody(int64_t transfer, uint64_t tag, BufferRef body);
  void receiveBody(int64_t transfer, uint64_t tag, BufferRef body);
  /// Only for a body that the peer will never send.
  void cancelReceive(int64_t transfer);

  /// Does a bounded amount of work, and returns whether there was any.
  bool progress();
  /// Returns true if nothing more will happen until descriptor() becomes readable.
  bool arm();
  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Ends every transfer that can be ended. A copy that a GPU has begun cannot.
  void close();
  /// After close(): does a bounded amount of work, and returns whether all copies are over. Destroying the worker
  /// unmaps the peer's memory, even under a copy.
  bool drain();

  void fail(const std::string& reason, Event::Type type = Event::Type::Failed);
  [[nodiscard]] bool hasFailed() const { return failed_; }

 private:
  struct Transfer {
    std::shared_ptr<ucxx::Request> request;
    BufferRef buffer;
    bool cancelled = false;
  };

  template <typename Builder>
  void start(int64_t transfer, Builder builder, BufferRef buffer);
  void registerWhole(const Buffer& body) const;
  void reap();
  [[nodiscard]] bool isMovingDeviceMemory() const;
  [[nodiscard]] std::set<std::string> transports() const;

  uint32_t id_;
  std::vector<Event>& events_;
  ucp_context_h context_;
  bool knowsDeviceMemory_;
  bool usesCard_ = false;
  bool carriesDeviceMemory_ = false;
  std::shared_ptr<ucxx::Worker> worker_;
  std::shared_ptr<ucxx::Endpoint> endpoint_;
  std::optional<DirectTrial> trial_;
  int descriptor_ = -1;
  bool failed_ = false;
  bool closed_ = false;
  /// Bodies have JavaScript's positive numbers; frames count down from -1.
  std::unordered_map<int64_t, Transfer> transfers_;
  int64_t lastFrame_ = 0;
  std::vector<std::pair<int64_t, ucs_status_t>> finished_;
};

}  // namespace gx
