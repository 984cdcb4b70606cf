#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace gx {

/// The instructions that kernels use. Each level includes those before it.
enum class Simd : uint8_t { Portable, Avx2, Avx512 };

constexpr std::array<const char*, 3> kSimdNames{"portable", "avx2", "avx512"};

#if defined(__x86_64__)

#define GX_AVX2 gnu::target("avx2,bmi,bmi2,popcnt")
#define GX_AVX512 gnu::target("avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi2")

/// Asking for VBMI2 also leaves out the first processors with AVX-512, which lower their clock to run it.
inline Simd bestSimd() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return Simd::Portable;
  const bool hasAvx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2");
  return hasAvx512 ? Simd::Avx512 : Simd::Avx2;
}

/// The best that the processor has, and GPU_EXCHANGE_SIMD allows.
inline Simd simd() {
  static const Simd chosen = [] {
    const char* setting = std::getenv("GPU_EXCHANGE_SIMD");
    const std::string_view most = setting == nullptr ? "" : setting;
    return most == "off" ? Simd::Portable : std::min(bestSimd(), most == "avx2" ? Simd::Avx2 : Simd::Avx512);
  }();
  return chosen;
}

template <typename Loop>
[[GX_AVX2, gnu::flatten]] void compiledForAvx2(const Loop& loop) {
  loop();
}

template <typename Loop>
[[GX_AVX512, gnu::flatten]] void compiledForAvx512(const Loop& loop) {
  loop();
}

/// Compiles `loop` for each level, and runs the one that has been chosen.
template <typename Loop>
void vectorized(const Loop& loop) {
  switch (simd()) {
    case Simd::Avx512: compiledForAvx512(loop); break;
    case Simd::Avx2: compiledForAvx2(loop); break;
    case Simd::Portable: loop(); break;
  }
}

#else

inline Simd simd() { return Simd::Portable; }

template <typename Loop>
void vectorized(const Loop& loop) {
  loop();
}

#endif

}  // namespace gx
