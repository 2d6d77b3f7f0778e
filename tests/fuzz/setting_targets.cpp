// What an operator types: files of settings, URLs, variables, silences and the simulator's inputs.
#include <algorithm>

#include "cli/options/config_file.hpp"
#include "service/check/launcher.hpp"
#include "service/export/otlp_settings.hpp"
#include "service/hub/documents.hpp"
#include "sim/fault.hpp"
#include "sim/files.hpp"
#include "tests/fuzz/target.hpp"

namespace graylink::fuzz {
namespace {

using namespace service;

bool run_config(std::string_view input) {
  if (input.starts_with("\x1f\x8b")) return false;
  std::vector<cli::Setting> settings;
  if (!is_read([&] { settings = cli::read_config_file(MemoryFile(input).path()); })) return false;
  for (const cli::Setting& setting : settings) {
    require(std::ranges::count(settings, setting.key, &cli::Setting::key) == 1 && setting.line > 0,
            "a setting has one place", setting.key);
  }
  return true;
}

bool run_url(std::string_view input) {
  require(url_unescaped(url_escaped(input)) == input, "escaping can be undone");
  std::string query;
  const HttpFields fields = parse_query(input);
  for (const auto& [name, value] : fields)
    query += url_escaped(name) + "=" + url_escaped(value) + "&";
  require(parse_query(query) == fields, "a query reads back the same", query);
  is_read([&] { parse_listen_address(input, kInputName); });

  Url url;
  if (!is_read([&] { url = parse_url(input, kInputName); })) return false;
  Url again;
  const std::string written = url.origin() + url.target();
  require(is_read([&] { again = parse_url(written, kInputName); }) &&
              again.server.host == url.server.host && again.origin() + again.target() == written,
          "a URL reads back the same", written);
  return true;
}

bool run_otel(std::string_view input) {
  OtlpSettings settings;
  if (!is_read([&] { settings = read_otlp_settings(environment_in(input), "hub", "h"); }, "OTEL_"))
    return false;
  require(settings.metric_interval.count() > 0 && settings.events_per_request > 0,
          "the exporter can make progress");
  for (const auto& target : {settings.metrics, settings.logs}) {
    if (!target) continue;
    std::string head = target->request.url;
    for (const auto& [name, value] : target->request.headers) head += name + value;
    require(head.find_first_of("\r\n") == std::string::npos, "no header can add another", head);
  }
  return true;
}

bool run_launcher(std::string_view input) {
  Membership member;
  if (!is_read([&] { member = find_membership({}, environment_in(input)); }, "; ")) return false;
  require(member.rank < member.ranks && member.rendezvous.has_value() == (member.ranks > 1),
          "a rank knows where the others meet");
  return true;
}

bool run_silence(std::string_view input) {
  Silence silence;
  if (!is_read([&] { silence = read_silence(input, 100); }, "")) return false;
  require(!silence.target.empty() && silence.until > 100, "a silence covers something for a time");
  return true;
}

bool run_simulator(std::string_view input) {
  if (input.starts_with("\x1f\x8b")) return false;
  const MemoryFile file(input);
  std::string truth;
  if (is_read([&] { truth = sim::to_json_text(sim::read_truth(file.path())); })) {
    require(sim::to_json_text(sim::read_truth(MemoryFile(truth).path())) == truth,
            "the truth reads back the same", truth);
  }
  const bool is_verdict = is_read([&] { sim::read_findings(file.path()); });
  return is_read([&] { sim::parse_fault(input); }, "fault") || is_verdict || !truth.empty();
}

}  // namespace

std::vector<Target> setting_targets() {
  return {{"config", run_config},     {"url", run_url},         {"otel", run_otel},
          {"launcher", run_launcher}, {"silence", run_silence}, {"simulator", run_simulator}};
}

}  // namespace graylink::fuzz
