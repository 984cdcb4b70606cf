#include "ucxx/imports.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

namespace gx {
namespace {

/// A shared library as the loader has mapped it.
class Library {
 public:
  explicit Library(const dl_phdr_info& info) : info_(info) {}

  [[nodiscard]] bool isNamed(std::string_view name) const {
    const std::string_view path = info_.dlpi_name;
    return path.substr(path.rfind('/') + 1).starts_with(name);
  }

  /// A library that was built with -fno-plt, or that takes a function's address, has the import among its data.
  void redirect(std::initializer_list<Redirect> redirects) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = table<char>(DT_STRTAB);
    for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
      for (const Elf64_Rela& import : std::span(table<Elf64_Rela>(start), entry(size) / sizeof(Elf64_Rela))) {
        const std::string_view name = names + symbols[ELF64_R_SYM(import.r_info)].st_name;
        const auto* found = std::ranges::find(redirects, name, &Redirect::name);
        if (found != redirects.end()) overwrite(info_.dlpi_addr + import.r_offset, found->replacement);
      }
    }
  }

 private:
  [[nodiscard]] Elf64_Phdr segment(Elf64_Word type) const {
    const std::span segments(info_.dlpi_phdr, info_.dlpi_phnum);
    const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
    return found == segments.end() ? Elf64_Phdr{} : *found;
  }

  [[nodiscard]] uintptr_t entry(Elf64_Sxword tag) const {
    const auto* entry = std::bit_cast<const Elf64_Dyn*>(info_.dlpi_addr + segment(PT_DYNAMIC).p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  /// Loaders differ on whether they have made these addresses absolute.
  template <typename Item>
  [[nodiscard]] const Item* table(Elf64_Sxword tag) const {
    const uintptr_t address = entry(tag);
    return std::bit_cast<const Item*>(address < info_.dlpi_addr ? info_.dlpi_addr + address : address);
  }

  /// The loader makes the whole pages of the RELRO segment read-only, and they are left that way.
  void overwrite(uintptr_t slot, void* value) const {
    if (*std::bit_cast<void**>(slot) == value) return;
    const auto pageSize = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    const Elf64_Phdr relro = segment(PT_GNU_RELRO);
    const uintptr_t start = info_.dlpi_addr + relro.p_vaddr;
    const bool isReadOnly = slot >= start && slot / pageSize < (start + relro.p_memsz) / pageSize;
    auto* page = std::bit_cast<void*>(slot - (slot % pageSize));
    if (isReadOnly && mprotect(page, pageSize, PROT_READ | PROT_WRITE) != 0) return;
    *std::bit_cast<void**>(slot) = value;
    if (isReadOnly) mprotect(page, pageSize, PROT_READ);
  }

  const dl_phdr_info& info_;
};

}  // namespace

void redirectImports(std::initializer_list<std::string_view> libraries, std::initializer_list<Redirect> redirects) {
  auto visit = [&](const Library& library) {
    if (std::ranges::any_of(libraries, [&](auto name) { return library.isNamed(name); })) library.redirect(redirects);
  };
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* visitor) {
        (*static_cast<decltype(visit)*>(visitor))(Library(*info));
        return 0;
      },
      &visit);
}

}  // namespace gx
