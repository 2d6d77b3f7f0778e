#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/fd.hpp"

namespace graylink::xdp {

// An Ethernet interface of this host.
struct Interface {
  std::string name;
  int index = 0;

  // Throws, with the remedy, if there is no such interface or it is not Ethernet.
  static Interface named(const std::string& name);

  bool exists() const;
  bool is_up() const;

  // The RDMA device that handles this interface's RoCE in hardware, bypassing the kernel.
  std::optional<std::string> hardware_rdma_device(const std::filesystem::path& sysfs) const;
};

// Attaches an XDP program to an interface and makes that promiscuous. Both are tied to descriptors,
// so the kernel undoes them however the process ends.
class Attachment {
 public:
  // Tries the driver's own XDP and then the generic one. Never replaces another program.
  Attachment(const Interface& interface, int program_fd);

  bool is_native() const { return is_native_; }
  bool is_promiscuous() const { return static_cast<bool>(promiscuity_); }

 private:
  Fd link_;
  Fd promiscuity_;
  bool is_native_ = true;
};

}  // namespace graylink::xdp
