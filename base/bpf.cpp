#include "base/bpf.hpp"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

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

Function::Returns kind_of_result(const btf* types, uint32_t id) {
  using enum Function::Returns;
  const int resolved = btf__resolve_type(types, id);
  if (resolved <= 0) return nothing;
  const btf_type* type = btf__type_by_id(types, resolved);
  if (btf_is_ptr(type)) return pointer;
  if (!btf_is_int(type)) return other;
  return (btf_int_encoding(type) & BTF_INT_BOOL) != 0 ? boolean : integer;
}

// A module's BTF can be opened only by id, so search the ids for its name.
Fd open_module_types(const std::string& module) {
  for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
    Fd types(bpf_btf_get_fd_by_id(id));
    std::array<char, 64> name{};
    bpf_btf_info info{.name = reinterpret_cast<uintptr_t>(name.data()), .name_len = name.size()};
    uint32_t size = sizeof info;
    if (types && bpf_obj_get_info_by_fd(types.get(), &info, &size) == 0 && info.kernel_btf != 0 &&
        module == name.data()) {
      return types;
    }
  }
  return {};
}

}  // namespace

void route_messages() {
  libbpf_set_print(print);
}

void fail(int code, std::string_view action, std::string_view privileges) {
  if (code == EPERM && geteuid() == 0) {
    throw OsError(code, action,
                  fmt::format("grant {} even to root, or lift the lockdown or the container's "
                              "filter that refuses it",
                              privileges));
  }
  if (code == EPERM) {
    throw OsError(code, action, fmt::format("run as root, or grant {}", privileges));
  }
  if (code == ENOMEM) throw OsError(code, action, "raise the memory limit, or use smaller tables");
  throw OsError(code, action,
                "use Linux 5.15 or later with BPF and BTF; --log.level debug shows the kernel's "
                "reason");
}

void KernelTypes::Free::operator()(btf* types) const {
  btf__free(types);
}

KernelTypes::KernelTypes() {
  route_messages();
  kernel_.reset(btf__parse_raw("/sys/kernel/btf/vmlinux"));
  if (!kernel_) {
    throw OsError(errno, "read the kernel's BTF from /sys/kernel/btf/vmlinux",
                  "use a kernel that was built with CONFIG_DEBUG_INFO_BTF");
  }
}

const btf* KernelTypes::types_of(const std::string& module) {
  if (module.empty()) return kernel_.get();
  const auto [entry, is_new] = modules_.try_emplace(module);
  if (is_new) entry->second.reset(btf__load_module_btf(module.c_str(), kernel_.get()));
  return entry->second.get();
}

std::optional<Function> KernelTypes::find(const std::string& module, const std::string& name) {
  std::vector<Function> found = match(module, name);
  if (found.empty() && !module.empty()) found = match("", name);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<Function> KernelTypes::match(const std::string& module, const std::string& pattern) {
  std::vector<Function> found;
  const btf* types = types_of(module);
  if (types == nullptr) return found;
  const bool is_plain = pattern.find_first_of("*?[") == std::string::npos;
  const uint32_t end = btf__type_cnt(types);
  for (uint32_t id = module.empty() ? 1 : btf__type_cnt(kernel_.get()); id < end; ++id) {
    const btf_type* type = btf__type_by_id(types, id);
    if (!btf_is_func(type)) continue;
    const char* name = btf__name_by_offset(types, type->name_off);
    if (is_plain ? pattern != name : fnmatch(pattern.c_str(), name, 0) != 0) continue;
    const btf_type* prototype = btf__type_by_id(types, type->type);
    found.push_back(
        {module, name, id, btf_vlen(prototype), kind_of_result(types, prototype->type)});
  }
  return found;
}

std::set<std::string> loaded_modules() {
  std::set<std::string> modules;
  std::ifstream list("/proc/modules");
  for (std::string line; std::getline(list, line);) {
    if (line.find(" Live ") != std::string::npos) modules.insert(line.substr(0, line.find(' ')));
  }
  return modules;
}

Fd attach_fexit_copy(const bpf_program* program, const Function& function, uint64_t cookie) {
  const Fd module = function.module.empty() ? Fd() : open_module_types(function.module);
  if (!function.module.empty() && !module) return {};
  bpf_prog_load_opts load{};
  load.sz = sizeof load;
  load.expected_attach_type = BPF_TRACE_FEXIT;
  load.attach_btf_id = function.id;
  load.attach_btf_obj_fd = module ? module.get() : 0;
  const Fd copy(bpf_prog_load(BPF_PROG_TYPE_TRACING, bpf_program__name(program), "Dual BSD/GPL",
                              bpf_program__insns(program), bpf_program__insn_cnt(program), &load));
  if (!copy) return {};
  bpf_link_create_opts link{};
  link.sz = offsetof(bpf_link_create_opts, tracing) + sizeof link.tracing;
  link.tracing.cookie = cookie;
  return Fd(bpf_link_create(copy.get(), 0, BPF_TRACE_FEXIT, &link));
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
