#pragma once

#include "service/http/http.hpp"
#include "service/repair/cable.hpp"

// Takes a node or a switch's port out of service, and puts it back. Each call may be repeated, and
// none undoes what someone else did.
namespace graylink::service {

struct ActSettings {
  bool slurm = false;
  std::optional<Url> kubernetes;
  std::string kubernetes_token_file;
  std::string kubernetes_authority;
  std::string port_command;

  size_t max_cables = 4;
  double min_uplinks = 0.75;  // the share that a switch must keep
  double settle_s = 600;      // from a fault's end or a new module to the test
};

struct ActResult {
  enum class Outcome { done, dry_run, refused, left_alone, failed };

  Outcome outcome = Outcome::done;
  std::string detail;
};

// An empty `reason` resumes the node.
ActResult set_slurm_node(const std::string& host, const std::string& reason);
ActResult set_kubernetes_node(const ActSettings& settings, const std::string& host,
                              const std::string& reason);
ActResult set_switch_port(const std::string& program, const Cable& cable, bool drains);

}  // namespace graylink::service
