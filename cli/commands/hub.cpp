#include <unistd.h>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "base/signals.hpp"
#include "cli/inputs/inputs.hpp"
#include "cli/options/service_options.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/export/metrics.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"
#include "service/hub/serve.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

double seconds(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

service::HubSettings::PlainTokens plain_tokens_named(const std::string& name) {
  using enum service::HubSettings::PlainTokens;
  if (equal_ignoring_case(name, "none")) return none;
  if (equal_ignoring_case(name, "read")) return read;
  if (equal_ignoring_case(name, "all")) return all;
  throw Error("--web.plain-tokens cannot be {}; give none, read or all", quote(name));
}

class Hub final : public Command {
 public:
  Usage usage() override {
    service::ActSettings& act = settings_.act;
    std::vector<Option> options{
        {"--topology", "FILE", "The fabric's cabling; may be repeated (default: built from traces)",
         &topologies_},
        {"--db", "FILE|URL",
         "An SQLite file or a ClickHouse server (default: $STATE_DIRECTORY/hub.db, or graylink.db)",
         &settings_.store.place},
        {"--db.retention", "TIME", "How long to keep history (default: 14d)", &retention_},
        {"--db.max-bytes", "N",
         "Delete an SQLite file's oldest history past this size (default: 80% of its room)",
         Bounded{&max_bytes_, int64_t{1} << 20, int64_t{1} << 60}},
        {"--sites", "FILE", "Keep a ledger of the bytes between these sites", &sites_},
        {"--switches", "FILE", "Poll the counters of these switches by SNMP or from Prometheus",
         &settings_.switches},
        {"--agent.timeout", "TIME", "Silence that makes an agent a finding (default: 10s)",
         &agent_timeout_},
        {"--prolog.max-hosts", "N",
         "How many hosts prologs may have drained (default: 2%, and at least 2)",
         Bounded{&most_condemned_, 0, 1'000'000}},
        {"--prolog.hold", "TIME", "How long a drained host counts against that (default: 1d)",
         &hold_},
        {"--verdict.wait", "TIME",
         "How long an answer may wait for the latest batches (default: 800ms)", &verdict_wait_},
        {"--webhook", "URL", "POST here when a finding opens or closes", &webhook_},
        {"--alertmanager", "URL", "Send the findings to this Alertmanager", &alertmanager_},
        {"--act.slurm", "", "Drain and resume Slurm's nodes (default: only say so)", &act.slurm},
        {"--act.kubernetes", "URL", "Taint and untaint nodes through this API server",
         &kubernetes_},
        {"--act.kubernetes.token-file", "FILE", "The token for it", &act.kubernetes_token_file},
        {"--act.kubernetes.ca-file", "FILE", "Its PEM authority", &act.kubernetes_authority},
        {"--act.port-command", "PROGRAM", "Run this to drain or resume a cable between switches",
         &act.port_command},
        {"--act.max-cables", "N", "How many cables it may have drained (default: 4)",
         Bounded{&max_cables_, 0, 1000}},
        {"--act.min-uplinks", "PERCENT", "Of its uplinks, that a switch must keep (default: 75)",
         Bounded{&min_uplinks_, 1, 100}},
        {"--act.settle", "TIME", "From a mend to its test (default: 10m)", &settle_},
        {"--limit.requests", "N", "Requests a second from one address (default: 2000)",
         Bounded{&requests_, 1, 1'000'000}},
        {"--limit.flows", "N",
         "Flows and ports that posted batches may name in a minute (default: 1000000)",
         Bounded{&flows_, 1, 4'000'000}},
        {"--metrics.max-links", "N", "Links that get series of their own (default: 16384)",
         Bounded{&max_links_, 0, service::HubMetrics::kMaxMaxLinks}},
        {"--read-token-file", "FILE", "A second token, for people, that can only read",
         &read_token_file_},
        {"--web.plain-tokens", "none|read|all",
         "Tokens to take over plain HTTP from other hosts (default: none)", &plain_tokens_},
    };
    probes_.add_to(options, "--agent.timeout");
    web_.add_to(options, settings_.address.text());
    return {.name = "hub",
            .summary = "Plan the agents' probes, keep a verdict, and serve it",
            .options = std::move(options),
            .footer = R"(It needs a token to listen beyond loopback.

Examples:
  graylink hub --topology fabric.json --db hub.db
  graylink hub --web.listen-address :9477 --token-file token --read-token-file read-token \
      --web.tls-cert-file hub.pem --web.tls-key-file hub.key --db http://clickhouse:8123/graylink)",
            .is_service = true};
  }

  int run() override {
    web_.check();
    if (agent_timeout_ < 3s) throw Error("--agent.timeout is too short; give 3s or more");
    if (retention_ < 1s) throw Error("--db.retention is too short; give 1s or more");
    settings_.sites = wan::read_hub_sites(sites_);
    settings_.topology = read_topologies(topologies_, nullptr, &settings_.routes);
    service::StoreSettings& store = settings_.store;
    if (store.place.empty()) store.place = service::in_state_directory("hub.db");
    if (store.place.empty()) store.place = "graylink.db";
    store.retention_s = seconds(retention_);
    store.max_bytes = max_bytes_;
    store.authority = web_.tls.authority;
    if (!web_.address.empty()) {
      settings_.address = service::parse_listen_address(web_.address, "--web.listen-address");
    }
    settings_.metrics_path = web_.metrics_path;
    settings_.tls = web_.tls;
    settings_.token = service::read_token(web_.token_file);
    if (!read_token_file_.empty()) settings_.read_token = service::read_token(read_token_file_);
    probes_.apply_to(settings_);
    settings_.agent_timeout_s = seconds(agent_timeout_);
    settings_.most_condemned = most_condemned_;
    settings_.drain_hold_s = seconds(hold_);
    settings_.verdict_wait_s = seconds(verdict_wait_);
    settings_.plain_tokens = plain_tokens_named(plain_tokens_);
    settings_.metrics_max_links = max_links_;
    if (requests_) settings_.requests_per_second = static_cast<double>(*requests_);
    if (flows_) settings_.max_flows = *flows_;
    if (!webhook_.empty()) settings_.webhook = service::parse_url(webhook_, "--webhook");
    read_actions();
    service::check_settings(settings_);
    if (web_.only_check) {
      log::info("the settings are good");
      return kExitOk;
    }
    service::ignore_write_signals();
    service::serve_hub(settings_, stop_on_signal());
    return kExitOk;
  }

 private:
  void read_actions() {
    if (!alertmanager_.empty()) {
      service::Url& url =
          settings_.alertmanager.emplace(service::parse_url(alertmanager_, "--alertmanager"));
      constexpr std::string_view kAlertsPath = "/api/v2/alerts";
      url.path.erase(url.path.find_last_not_of('/') + 1);
      if (!url.path.ends_with(kAlertsPath)) url.path += kAlertsPath;
    }
    service::ActSettings& act = settings_.act;
    if (!kubernetes_.empty()) act.kubernetes = service::parse_url(kubernetes_, "--act.kubernetes");
    if (!act.port_command.empty() && access(act.port_command.c_str(), X_OK) != 0)
      throw OsError(errno, "run " + act.port_command, "give --act.port-command a program's path");
    if (max_cables_) act.max_cables = *max_cables_;
    if (min_uplinks_) act.min_uplinks = static_cast<double>(*min_uplinks_) / 100;
    act.settle_s = seconds(settle_);
    const bool acts = act.slurm || act.kubernetes || !act.port_command.empty();
    if (acts && settings_.store.place == ":memory:")
      throw Error("a hub that acts must remember what it drained; give --db a file");
  }

  service::HubSettings settings_;
  WebOptions web_;
  ProbeOptions probes_;
  std::vector<std::string> topologies_;
  std::string read_token_file_;
  std::string sites_;
  std::string webhook_;
  std::string alertmanager_;
  std::string kubernetes_;
  std::chrono::milliseconds settle_ = 10min;
  std::optional<int64_t> max_cables_;
  std::optional<int64_t> min_uplinks_;
  std::string plain_tokens_ = "none";
  std::chrono::milliseconds hold_ = 24h;
  std::chrono::milliseconds verdict_wait_ = 800ms;
  std::optional<int64_t> max_bytes_;
  std::chrono::milliseconds retention_ = 14 * 24h;
  std::chrono::milliseconds agent_timeout_ = 10s;
  std::optional<int64_t> most_condemned_;
  std::optional<int64_t> requests_;
  std::optional<int64_t> flows_;
  std::optional<int64_t> max_links_;
};

}  // namespace

std::unique_ptr<Command> make_hub() {
  return std::make_unique<Hub>();
}

}  // namespace graylink::cli
