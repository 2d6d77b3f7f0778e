#include "service/check/check.hpp"

#include <algorithm>
#include <filesystem>

#include "base/environment.hpp"
#include "base/signals.hpp"
#include "cli/inputs/inputs.hpp"
#include "cli/options/command.hpp"
#include "cli/options/service_options.hpp"
#include "cli/render/report.hpp"
#include "cli/render/verdict_files.hpp"
#include "core/report/link_verdict.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/http/access.hpp"

namespace graylink::cli {
namespace {

class Check final : public Command {
 public:
  Usage usage() override {
    Usage usage{
        .name = "check",
        .summary = "Probe the fabric and give a verdict",
        .options =
            {
                {"--topology", "FILE",
                 "The fabric's cabling; may be repeated (default: built from traces)",
                 &topologies_},
                {"--device", "DEVICE[:PORT]",
                 "Probe from this device; may be repeated (default: all)",
                 &settings_.agent.ports.devices},
                {"--duration", "TIME", "How long to probe (default: 10s)", &settings_.hub.duration},
                {"--link", "A,B", "Aim at the cables between these two, and judge only them",
                 &link_},
                {"--record", "FILE", "Also write the observations, for `graylink diagnose`",
                 &settings_.record_path},
                {"--json", "", "Print the verdict as JSON", &json_},
                outputs_.html_option(),
                outputs_.junit_option(),
                {"--name", "HOST", "This host's name (default: its hostname)",
                 &settings_.agent.host},
                {"--rendezvous", "HOST:PORT", "Where rank 0 listens for the others",
                 &membership_.rendezvous},
                {"--rank", "R", "This process's number, from 0",
                 Bounded{&membership_.rank, 0, service::kMaxRanks - 1}},
                {"--ranks", "N", "How many processes there are",
                 Bounded{&membership_.ranks, 1, service::kMaxRanks}},
                {"--wait", "TIME", "How long to wait for a rank (default: 20s)",
                 &settings_.hub.wait},
                {"--baseline", "FILE", "Also compare with this earlier recording", &baseline_},
                {"--load", "",
                 "Then fill paths between idle hosts with RDMA writes, to find what is slow",
                 &settings_.load},
                {"--expect-gbps", "N", "With --load, the payload rate that each path should carry",
                 &expected_gbps_},
                {"--ipv6", "", "Probe over IPv6 where there is also IPv4",
                 &settings_.agent.ports.ipv6},
                {"--gid-index", "N", "Use this RoCE v2 GID (default: found automatically)",
                 Bounded{&gid_index_, 0, 255}},
                {"--path.sysfs", "DIR", "Where sysfs is (default: /sys)", &settings_.agent.sysfs},
            },
        .footer =
            R"(Alone, it probes between this host's devices. Under srun, mpirun or torchrun it finds its rank
and the rendezvous by itself. Rank 0 prints the verdict, and its settings apply to all. To listen
beyond loopback, every rank needs the same secret in GRAYLINK_TOKEN.

)" + std::string(kVerdictStatusHelp) +
            R"(

Examples:
  graylink check
  GRAYLINK_TOKEN=$(openssl rand -hex 16) srun --ntasks-per-node 1 graylink check
  graylink check --rendezvous gpu1:28000 --rank 0 --ranks 2 --record run.jsonl
  srun --ntasks-per-node 1 graylink check --topology fabric.json --link leaf1,spine2
  srun --exclusive --ntasks-per-node 1 graylink check --load --baseline run.jsonl)"};
    probes_.add_to(usage.options, "--baseline");
    add_sensor_options(usage.options, "--path.sysfs", settings_.agent);
    return usage;
  }

  int run() override {
    settings_.agent.host = name_or_hostname(settings_.agent.host);
    if (settings_.record_path == "-") {
      throw Error("--record cannot share standard output with the verdict; name a file");
    }
    check_load_options();
    settings_.membership = service::find_membership(membership_, environment);
    if (std::error_code ignored;
        std::filesystem::equivalent(baseline_, settings_.record_path, ignored)) {
      throw Error("--record would overwrite the baseline; name another file");
    }
    settings_.agent.token = service::read_token("");
    std::vector<std::string> notes;
    service::CoordinatorSettings& probing = settings_.hub.probing;
    if (settings_.membership.rank == 0) {
      probing.topology = read_topologies(topologies_, &notes, &probing.routes);
      settings_.hub.link = parse_link(link_, probing.topology);
      settings_.hub.baseline = read_baseline(baseline_, probing.topology);
      outputs_.open({topologies_, {&settings_.record_path, 1}});
    }
    probes_.apply_to(probing);
    settings_.agent.ports.nccl = verbs::NcclSettings::of_this_process();
    if (gid_index_) settings_.agent.ports.gid_index = *gid_index_;

    const auto announce = [&, source = "check from " + settings_.agent.host](Verdict verdict) {
      verdict.notes.insert(verdict.notes.begin(), notes.begin(), notes.end());
      if (settings_.hub.link) narrow_to_link(verdict, *settings_.hub.link);
      return outputs_.publish(verdict, source, json_);
    };
    return service::run_check(settings_, announce, stop_on_signal()).value_or(kExitUnknown);
  }

 private:
  void check_load_options() {
    if (settings_.load && !settings_.agent.collects("counters")) {
      throw Error("--load tells idle hosts by their counters; leave out --no-collector.counters");
    }
    if (expected_gbps_.empty()) return;
    if (!settings_.load) throw Error("--expect-gbps needs --load; add it");
    settings_.expected_gbps = parse_expected_gbps(expected_gbps_);
  }

  service::CheckSettings settings_;
  service::MembershipFlags membership_;
  std::vector<std::string> topologies_;
  ProbeOptions probes_;
  std::optional<int64_t> gid_index_;
  std::string baseline_;
  std::string link_;
  std::string expected_gbps_;
  VerdictFiles outputs_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check() {
  return std::make_unique<Check>();
}

}  // namespace graylink::cli
