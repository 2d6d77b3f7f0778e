#include "base/bpf.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "base/log.hpp"
#include "base/os_error.hpp"

namespace graylink::bpf {
namespace {

int print(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    log::write(log::Level::debug, line);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return 0;
}

}  // namespace

void route_messages() {
  libbpf_set_print(print);
}

void fail(int code, std::string_view action, std::string_view privileges) {
  if (code == EPERM) {
    throw OsError(code, action, fmt::format("run as root, or grant {}", privileges));
  }
  if (code == ENOMEM) throw OsError(code, action, "raise the memory limit, or use smaller tables");
  throw OsError(code, action,
                "use Linux 5.15 or later with BPF and BTF; --log.level debug shows the kernel's "
                "reason");
}

Mapping::Mapping(int map_fd, size_t bytes) : memory_(nullptr, {bytes}) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
  if (memory == MAP_FAILED) fail(errno, "map a BPF array", "CAP_BPF");
  memory_.reset(memory);
}

void Mapping::Unmap::operator()(void* memory) const {
  munmap(memory, bytes);
}

}  // namespace graylink::bpf
