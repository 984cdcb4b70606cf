// Preloaded under ThreadSanitizer. libuv closes descriptors by a bare system call, which the sanitizer does not see, so
// it would take every number that is used again for a race on one descriptor.
#include <dlfcn.h>
#include <sys/syscall.h>

extern "C" int close(int descriptor);

extern "C" long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_close) return close(static_cast<int>(a));
  static long (*next)(long, ...) = nullptr;
  // Not an initializer, whose guard would make a system call of its own.
  if (next == nullptr) next = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  return next(number, a, b, c, d, e, f);
}
