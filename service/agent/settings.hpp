#pragma once

#include <optional>
#include <string>
#include <vector>

#include "service/http/http.hpp"
#include "verbs/ports.hpp"
#include "verbs/sampler/layout.hpp"

namespace graylink::service {

struct AgentSettings {
  std::string host;
  std::optional<Url> hub;
  std::string token;
  bool plain_token = false;
  TlsFiles tls;  // the certificate is for serving, and the authority for trusting the hub

  verbs::PortChoice ports;
  std::string sysfs = "/sys";
  bool probes = true;
  bool traces = true;
  bool counters = true;
  bool lldp = true;
  bool drops = false;
  bool syscalls = true;
  std::vector<std::string> syscall_functions;  // more to watch for failure
  bool jobs = true;
  std::string samples = sampler::kAgentDirectory;
  std::vector<std::string> mirrors;  // interfaces
  std::string sites;                 // the file that turns the WAN's recorders on
  bool wan_hooks = true;

  std::string spool_path;  // if empty, a file that goes with the process
  uint64_t spool_bytes = uint64_t{32} << 20;

  HostPort address{"127.0.0.1", 9478};
  bool needs_address = false;  // otherwise it goes on without one that is taken
  std::string metrics_path = "/metrics";

  HttpClient::Options hub_client(std::chrono::milliseconds timeout) const {
    using enum HttpClient::PlainToken;
    return {token, {.authority = tls.authority}, timeout, plain_token ? is_sent : keys_tls};
  }
};

}  // namespace graylink::service
