#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/options/command.hpp"
#include "core/topology/link_name.hpp"
#include "service/agent/sensors/settings.hpp"
#include "service/http/http.hpp"
#include "service/hub/coordinator_settings.hpp"

// Options that check, agent, hub, status and silence share.
namespace graylink::cli {

// How long a command waits for the hub's answer.
constexpr std::chrono::seconds kHubTimeout{30};

std::string name_or_hostname(const std::string& name);

// What probes look like, and how many there are.
struct ProbeOptions {
  std::optional<int64_t> tclass;
  std::optional<int64_t> sl;
  std::optional<int64_t> rate;
  std::optional<int64_t> trace_budget;

  void add_to(std::vector<Option>& options, std::string_view before);

  // The traffic class is NCCL's unless a flag says otherwise, so that probes share the job's
  // queues.
  void apply_to(service::CoordinatorSettings& settings) const;
};

// Adds --[no-]collector.NAME for each sensor that this kind of agent has, and sets its default.
void add_sensor_options(std::vector<Option>& options, std::string_view before,
                        service::SensorSettings& settings);

// A bare host name stands for the hub's usual port.
service::Url parse_hub_url(const std::string& text);

// --tls.plain-token, for a command that reaches a hub.
Option plain_token_option(bool& is_allowed);

// How a service listens, and whom it trusts.
struct WebOptions {
  std::string address;
  std::string metrics_path = "/metrics";
  std::string token_file;
  service::TlsFiles tls;
  bool only_check = false;

  void add_to(std::vector<Option>& options, std::string_view default_address);
  void check() const;
};

// How a command reaches a hub.
struct HubLinkOptions {
  std::string url;
  std::string token_file;
  std::string authority;
  bool plain_token = false;

  void add_to(std::vector<Option>& options);

  // The body of the hub's answer. Throws unless that is a 200.
  std::string ask(std::string_view method, const std::string& target, std::string_view body,
                  std::chrono::milliseconds timeout) const;
};

// The value of --expect-gbps; none if it is empty.
std::optional<double> parse_expected_gbps(const std::string& text);

// The value of --link; none if it is empty. A topology that was given must have such a cable.
std::optional<LinkName> parse_link(const std::string& text, const Topology& declared = {});

// Unix seconds, or negative for a time before the hub's now. `flag` is for errors.
double parse_time_or_age(const std::string& text, std::string_view flag);

std::string local_time(double unix_seconds);

}  // namespace graylink::cli
