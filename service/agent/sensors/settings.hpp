#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "service/http/http.hpp"
#include "verbs/ports.hpp"
#include "verbs/sampler/layout.hpp"

namespace graylink::service {

struct SensorSettings {
  std::string host;
  std::optional<Url> hub;
  bool in_check = false;  // the agent is a rank of a check, and rank 0 is its hub
  std::string token;
  bool plain_token = false;
  TlsFiles tls;  // the certificate is for serving, and the authority for trusting the hub

  verbs::PortChoice ports;
  std::string sysfs = "/sys";
  bool probes = true;
  bool traces = true;
  std::map<std::string, bool> collectors;      // --[no-]collector.NAME; one that is missing is off
  std::vector<std::string> syscall_functions;  // more to watch for failure
  std::string samples = sampler::kAgentDirectory;
  std::vector<std::string> mirrors;  // interfaces
  std::string sites;                 // the file that turns the WAN's recorders on

  std::string spool_path;  // if empty, a file that goes with the process
  uint64_t spool_bytes = uint64_t{32} << 20;

  bool has_hub() const { return hub || in_check; }
  bool collects(const std::string& name) const {
    return collectors.contains(name) && collectors.at(name);
  }

  HttpClient::Options hub_client(std::chrono::milliseconds timeout) const {
    using enum HttpClient::PlainToken;
    return {token, {.authority = tls.authority}, timeout, plain_token ? is_sent : keys_tls};
  }
};

}  // namespace graylink::service
