#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

struct bpf_program;  // NOLINT(readability-identifier-naming): libbpf's name
struct btf;          // NOLINT(readability-identifier-naming): likewise

// Loading embedded BPF skeletons, and reading their maps.
namespace graylink::bpf {

// Sends libbpf's messages, the verifier's among them, to the debug log.
void route_messages();

// Throws OsError for `code`, with a remedy. `privileges` are the capabilities that `action` needs.
[[noreturn]] void fail(int code, std::string_view action, std::string_view privileges);

// Owns a skeleton that `bpftool gen skeleton` wrote, and with it the programs, maps and links.
template <class Generated>
class Skeleton {
 public:
  Skeleton() {
    route_messages();
    skeleton_.reset(Generated::open());
    if (!skeleton_) fail(errno, "open an embedded BPF program", "CAP_BPF");
  }

  Generated* operator->() const { return skeleton_.get(); }

  // Each returns 0 or an errno.
  [[nodiscard]] int load() { return -Generated::load(skeleton_.get()); }
  [[nodiscard]] int attach() { return -Generated::attach(skeleton_.get()); }

 private:
  struct Destroy {
    void operator()(Generated* skeleton) const { Generated::destroy(skeleton); }
  };

  std::unique_ptr<Generated, Destroy> skeleton_;
};

// A function of the kernel or of a module, as its BTF describes it.
struct Function {
  enum class Returns { nothing, boolean, integer, pointer, other };

  std::string module;  // empty for the kernel itself
  std::string name;
  uint32_t id = 0;
  uint32_t arguments = 0;
  Returns returns = Returns::other;
};

// The BTF of the running kernel and its modules. It takes megabytes, so keep it only while
// choosing hooks. The module "" is the kernel itself.
class KernelTypes {
 public:
  KernelTypes();  // throws OsError if the kernel has no BTF

  // False for a module that is not loaded, is built in, or was built without BTF.
  bool describes(const std::string& module) { return types_of(module) != nullptr; }

  // Looks in the module, and then in the kernel, which may have the module built in.
  std::optional<Function> find(const std::string& module, const std::string& name);

  // The module's own functions whose names match a shell pattern.
  std::vector<Function> match(const std::string& module, const std::string& pattern);

 private:
  struct Free {
    void operator()(btf* types) const;
  };

  const btf* types_of(const std::string& module);

  std::unique_ptr<btf, Free> kernel_;
  std::map<std::string, std::unique_ptr<btf, Free>> modules_;
};

// The modules that have finished loading.
std::set<std::string> loaded_modules();

// Attaches a copy of a loaded fexit program, which may call no subprogram, to another function.
// Returns the link, or no descriptor with errno set. A module's function takes CAP_SYS_ADMIN.
Fd attach_fexit_copy(const bpf_program* program, const Function& function, uint64_t cookie);

// The memory of an array map that was declared with BPF_F_MMAPABLE.
class Mapping {
 public:
  Mapping(int map_fd, size_t bytes);

  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(memory_.get()), memory_.get_deleter().bytes / sizeof(T)};
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* memory) const;
  };

  std::unique_ptr<void, Unmap> memory_;
};

}  // namespace graylink::bpf
