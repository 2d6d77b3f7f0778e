#pragma once

#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

// Loading embedded BPF skeletons, and reading their maps.
namespace graylink::bpf {

// Sends libbpf's messages, the verifier's among them, to the debug log.
void route_messages();

// Throws OsError for `code`, with the remedy that fits it. `privileges` are those that it needs.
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
