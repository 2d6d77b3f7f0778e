#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace graylink::verbs {

// The settings by which NCCL chooses its ports, addresses and queues. Probes follow them, so that
// they go the way that a job's packets do.
class NcclSettings {
 public:
  // As NCCL does: the environment, then $NCCL_CONF_FILE or ~/.nccl.conf, then /etc/nccl.conf.
  static NcclSettings of_this_process();

  // Takes the NAME=VALUE lines whose names are not set yet.
  void add(const std::string& text, const std::string& source);

  std::string text(const std::string& name) const;
  std::optional<uint32_t> number(const std::string& name, uint32_t most) const;
  std::string source_of(const std::string& name) const;

  bool uses_port(const std::string& device, unsigned number) const;  // by NCCL_IB_HCA
  bool prefers_address(const std::string& ip) const;  // by NCCL_IB_ADDR_FAMILY and _RANGE

 private:
  struct Setting {
    std::string text;
    std::string source;
  };

  std::map<std::string, Setting> settings_;
};

}  // namespace graylink::verbs
