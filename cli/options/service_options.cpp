#include "cli/options/service_options.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/time/time.h>

#include "base/environment.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "core/util/time_text.hpp"
#include "service/agent/sensors/sensor.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"

namespace graylink::cli {
namespace {

std::optional<uint8_t> flag_or_nccl(std::optional<int64_t> flag, const char* variable,
                                    uint8_t most) {
  if (flag) return static_cast<uint8_t>(*flag);
  verbs::NcclSettings nccl;
  nccl.add(fmt::format("{}={}", variable, environment(variable)), "");
  const std::optional<uint32_t> value = nccl.number(variable, most);
  return value ? std::optional(static_cast<uint8_t>(*value)) : std::nullopt;
}

}  // namespace

std::string name_or_hostname(const std::string& name) {
  if (name.size() > kMaxNameBytes) {
    throw Error("--name is longer than {} bytes; shorten it", kMaxNameBytes);
  }
  return name.empty() ? service::host_name() : name;
}

void ProbeOptions::add_to(std::vector<Option>& options, std::string_view before) {
  options.insert(
      std::ranges::find(options, before, &Option::name),
      {{"--tclass", "0-255", "The probes' traffic class (default: $NCCL_IB_TC, else the jobs' own)",
        Bounded{&tclass, 0, 255}},
       {"--sl", "0-15", "The probes' service level (default: $NCCL_IB_SL, else nccl.conf's)",
        Bounded{&sl, 0, 15}},
       {"--rate", "N", "Packets a second from each NIC (default: 150)", Bounded{&rate, 10, 10'000}},
       {"--trace-budget", "N",
        "Trace packets a second for each switch, from all hosts (default: 200)",
        Bounded{&trace_budget, 1, 100'000}}});
}

void ProbeOptions::apply_to(service::CoordinatorSettings& settings) const {
  settings.service = {flag_or_nccl(tclass, "NCCL_IB_TC", 255), flag_or_nccl(sl, "NCCL_IB_SL", 15)};
  if (rate) settings.packets_per_second = static_cast<double>(*rate);
  if (trace_budget) settings.trace_budget = static_cast<double>(*trace_budget);
}

void add_sensor_options(std::vector<Option>& options, std::string_view before,
                        service::SensorSettings& settings) {
  for (const service::SensorKind& kind : service::all_sensors()) {
    if (settings.in_check && !kind.runs_in_check) continue;
    bool& flag = settings.collectors.try_emplace(kind.name, kind.is_on_by_default).first->second;
    options.insert(
        std::ranges::find(options, before, &Option::name),
        {"--[no-]collector." + kind.name, "",
         fmt::format("{} (default: {})", kind.help, kind.is_on_by_default ? "on" : "off"), &flag});
  }
}

service::Url parse_hub_url(const std::string& text) {
  const bool is_bare = text.find_first_of(":/?#") == std::string::npos;
  return service::parse_url(is_bare ? text + ":9477" : text, "--hub");
}

Option plain_token_option(bool& is_allowed) {
  return {"--tls.plain-token", "", "Send the token to an http URL in the clear, as a proxy needs",
          &is_allowed};
}

void WebOptions::add_to(std::vector<Option>& options, std::string_view default_address) {
  options.insert(
      options.end(),
      {{"--token-file", "FILE", "The agents' token (default: $GRAYLINK_TOKEN)", &token_file},
       {"--web.listen-address", "[HOST]:PORT",
        fmt::format("Where to listen (default: {})", default_address), &address},
       {"--web.telemetry-path", "PATH", "Where the metrics are (default: /metrics)", &metrics_path},
       {"--web.tls-cert-file", "FILE", "Serve HTTPS with this PEM certificate", &tls.certificate},
       {"--web.tls-key-file", "FILE", "The certificate's key", &tls.key},
       {"--tls.ca-file", "FILE", "Trust this PEM authority in place of the system's",
        &tls.authority},
       {"--config.check", "", "Check the settings and the files that they name, and exit",
        &only_check}});
}

void WebOptions::check() const {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/-_.").find(c) != std::string_view::npos;
  };
  if (!metrics_path.starts_with('/') || metrics_path == "/" || metrics_path.starts_with("/api/") ||
      metrics_path.starts_with("/-/") || !std::ranges::all_of(metrics_path, is_plain)) {
    throw Error("--web.telemetry-path cannot be {}; give a path such as /metrics",
                quote(metrics_path));
  }
  service::check_tls(tls);
}

std::optional<double> parse_expected_gbps(const std::string& text) {
  if (text.empty()) return std::nullopt;
  double gbps = 0;
  if (!absl::SimpleAtod(text, &gbps) || std::isnan(gbps) || gbps <= 0 || gbps > 1e6)
    throw Error("--expect-gbps cannot be {}; give a number such as 370", quote(text));
  return gbps;
}

void HubLinkOptions::add_to(std::vector<Option>& options) {
  options.insert(
      options.begin(),
      {{"--hub", "URL", "The hub (default: $GRAYLINK_HUB, or http://127.0.0.1:9477)", &url},
       {"--token-file", "FILE", "A token of the hub's (default: $GRAYLINK_TOKEN)", &token_file},
       {"--tls.ca-file", "FILE", "Trust this PEM authority in place of the system's", &authority},
       plain_token_option(plain_token)});
}

std::string HubLinkOptions::ask(std::string_view method, const std::string& target,
                                std::string_view body, std::chrono::milliseconds timeout) const {
  const std::string place = url.empty() ? environment("GRAYLINK_HUB") : url;
  const service::Url hub = parse_hub_url(place.empty() ? "127.0.0.1" : place);
  using enum service::HttpClient::PlainToken;
  service::HttpClient client(hub, {service::read_token(token_file),
                                   {.authority = authority},
                                   timeout,
                                   plain_token ? is_sent : keys_tls});
  service::HttpResponse response;
  try {
    response =
        client.send(method, hub.path.substr(0, hub.path.find_last_not_of('/') + 1) + target, body);
  } catch (const service::TokenRefused& error) {
    throw Error("cannot ask {}: {}; check --token-file", hub.origin(), error.what());
  } catch (const service::ConnectionError& error) {
    throw Error("cannot ask {}: {}; check --hub, and that the hub is running", hub.origin(),
                error.what());
  }
  if (response.status != 200) {
    throw Error(
        "{} answered {}: {}", hub.origin(), response.status,
        printable(response.body.substr(0, std::min<size_t>(response.body.find('\n'), 500))));
  }
  return std::move(response.body);
}

std::optional<LinkName> parse_link(const std::string& text, const Topology& declared) {
  if (text.empty()) return std::nullopt;
  std::optional<LinkName> link = LinkName::parse(text);
  if (!link) throw Error("--link cannot be {}; give its two ends, as in leaf1,spine2", quote(text));
  if (declared.link_count() > 0 && link->cables_in(declared).empty()) {
    throw Error(
        "the topology has no cable between {} and {}; see `graylink topology` for its names",
        quote(link->a), quote(link->b));
  }
  return link;
}

double parse_time_or_age(const std::string& text, std::string_view flag) {
  double number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view unit(result.ptr, text.data() + text.size());
  if (result.ec == std::errc() && unit == "d" && std::abs(number) < 1e5)
    return -86'400 * std::abs(number);
  if (absl::Duration ago; absl::ParseDuration(text, &ago) && ago != absl::ZeroDuration()) {
    return -std::abs(absl::ToDoubleSeconds(ago));
  }
  if (const std::optional<double> t = parse_time(text); t && *t > 1e6) return *t;
  throw Error(
      "{} cannot be {}; give a time ago (90m), a date and time (2025-03-01T14:30:00Z) or Unix "
      "seconds",
      flag, quote(text));
}

std::string local_time(double unix_seconds) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S %Z", absl::UnixEpoch() + absl::Seconds(unix_seconds),
                          absl::LocalTimeZone());
}

}  // namespace graylink::cli
