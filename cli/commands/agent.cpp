#include "base/log.hpp"
#include "cli/options/service_options.hpp"
#include "service/agent/serve.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"
#include "verbs/tracer/hook_plan.hpp"
#include "wan/sites.hpp"

namespace graylink::cli {
namespace {

class Agent final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"--hub", "URL", "The hub to report to (default: none; only serve metrics)", &hub_},
        plain_token_option(settings_.plain_token),
        {"--name", "HOST", "This host's name (default: its hostname)", &settings_.host},
        {"--device", "DEVICE[:PORT]", "Watch this device; may be repeated (default: all)",
         &settings_.ports.devices},
        {"--device.exclude", "PATTERN", "Leave out devices such as 'mlx5_bond*'; may be repeated",
         &settings_.ports.excluded},
        {"--ipv6", "", "Probe over IPv6 where there is also IPv4", &settings_.ports.ipv6},
        {"--gid-index", "N", "Use this RoCE v2 GID (default: found automatically)",
         Bounded{&gid_index_, 0, 255}},
        {"--[no-]collector.probes", "", "Probe, and answer probes (default: on)",
         &settings_.probes},
        {"--[no-]collector.traces", "", "Trace the probes' paths (default: on)", &settings_.traces},
        {"--collector.syscalls.function", "[MODULE:]PATTERN",
         "Also watch these functions for failure; may be repeated", &settings_.syscall_functions},
        {"--path.samples", "DIR", "Where samplers write (default: /dev/shm/graylink)",
         &settings_.samples},
        {"--mirror", "INTERFACE", "Follow the flows on this mirror port; may be repeated",
         &settings_.mirrors},
        {"--sites", "FILE", "Record the bytes between these sites", &settings_.sites},
        {"--path.sysfs", "DIR", "Where sysfs is (default: /sys)", &settings_.sysfs},
        {"--spool.file", "FILE",
         "Where to keep what the hub misses (default: $STATE_DIRECTORY/spool.db, or a temporary "
         "file)",
         &settings_.spool_path},
        {"--spool.max-bytes", "N", "The spool's size (default: 33554432)",
         Bounded{&spool_bytes_, 65'536, int64_t{1} << 40}},
    };
    add_sensor_options(options, "--collector.syscalls.function", settings_);
    web_.add_to(options, settings_.address.text());
    return {
        .name = "agent",
        .summary = "Run this host's sensors, and report to a hub",
        .options = std::move(options),
        .footer =
            R"(SIGUSR1 makes it let go of every device and hook, as for a driver upgrade, and SIGUSR2 resumes.

Examples:
  graylink agent --hub https://hub.example.com:9477 --token-file /etc/graylink/token
  graylink agent --config.file /etc/graylink/agent.yaml --config.check
  graylink agent --web.listen-address :9478)",
        .is_service = true};
  }

  int run() override {
    web_.check();
    settings_.host = name_or_hostname(settings_.host);
    if (!hub_.empty()) settings_.hub = parse_hub_url(hub_);
    settings_.token = service::read_token(web_.token_file);
    settings_.tls = web_.tls;
    settings_.metrics_path = web_.metrics_path;
    settings_.needs_address = !web_.address.empty();
    if (settings_.needs_address) {
      settings_.address = service::parse_listen_address(web_.address, "--web.listen-address");
    }
    for (const auto& it : settings_.syscall_functions) tracer::check_function_pattern(it);
    settings_.ports.nccl = verbs::NcclSettings::of_this_process();
    if (gid_index_) settings_.ports.gid_index = *gid_index_;
    if (spool_bytes_) settings_.spool_bytes = *spool_bytes_;
    if (settings_.spool_path.empty())
      settings_.spool_path = service::in_state_directory("spool.db");
    if (!settings_.sites.empty()) wan::read_sites(settings_.sites);
    if (web_.only_check) {
      log::info("the settings are good");
      return kExitOk;
    }
    service::ignore_write_signals();
    service::serve_agent(settings_);
    return kExitOk;
  }

 private:
  service::AgentSettings settings_;
  WebOptions web_;
  std::string hub_;
  std::optional<int64_t> gid_index_;
  std::optional<int64_t> spool_bytes_;
};

}  // namespace

std::unique_ptr<Command> make_agent() {
  return std::make_unique<Agent>();
}

}  // namespace graylink::cli
