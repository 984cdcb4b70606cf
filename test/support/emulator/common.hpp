#pragma once

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>

namespace gx::emulator {

constexpr int kPoison = 0xA5;
constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;

enum class Access : uint8_t { Read, Write, Atomic };

struct Counters {
  std::atomic<uint64_t> launches, overlaps, hostWaits, deviceBytes, directBytes, copiedToHost, copiedToDevice;
  std::atomic<uint64_t> uploads, memsets, allocations;
  std::atomic<uint64_t> frees, ucxCopies;
};
inline constinit Counters counters;

/// The one T of the process. It is never destroyed, since the device thread may be at work during exit.
template <typename T>
T& immortal() noexcept {
  static T* const instance = new T;  // NOLINT(bugprone-unhandled-exception-at-new)
  return *instance;
}

inline double setting(const char* name, double fallback) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != '\0' ? std::strtod(text, nullptr) : fallback;
}

inline std::mt19937 seededRandom() { return std::mt19937(static_cast<uint64_t>(setting("EMULATOR_SEED", 1))); }

template <typename... Values>
[[noreturn]] void die(const char* format, Values... values) {
  std::fputs("CUDA emulator: ", stderr);
  std::fprintf(stderr, format, values...);
  std::fputc('\n', stderr);
  std::abort();
}

inline uintptr_t addressOf(const void* pointer) noexcept { return reinterpret_cast<uintptr_t>(pointer); }

struct Range {
  uintptr_t begin = 0;
  size_t size = 0;

  bool holds(const void* pointer, size_t bytes = 1) const {
    const uintptr_t offset = addressOf(pointer) - begin;
    return offset < size && bytes <= size - offset;
  }
};

}  // namespace gx::emulator
