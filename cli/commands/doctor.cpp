#include <fmt/core.h>

#include "cli/commands/bundle.hpp"
#include "cli/options/command.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "counters/collector.hpp"
#include "service/agent/sensors/sensor.hpp"
#include "verbs/readiness.hpp"
#include "verbs/self_test.hpp"

namespace graylink::cli {
namespace {

// An agent reads them every 5 s, and each read holds the NIC's command queue.
verbs::Trial try_counters(const verbs::PortChoice& choice, const std::string& sysfs) {
  constexpr double kMostSeconds = 0.5;
  counters::Collector collector({.sysfs = sysfs, .devices = choice.devices, .quiet = true});
  double slowest_s = 0;
  std::string slowest;
  for (const counters::PortTotals& port : collector.sweep(std::chrono::seconds(5)).ports) {
    double seconds = 0;
    for (const counters::Reading& reading : port.readings) seconds += reading.duration_s;
    if (seconds > slowest_s) std::tie(slowest_s, slowest) = std::pair(seconds, port.id.name);
  }
  using enum verbs::Trial::Outcome;
  if (slowest.empty()) return {"counters", untried, "no port has any in " + sysfs};
  const std::string cost = fmt::format("reading those of {}, the slowest, takes {}", slowest,
                                       format_microseconds(slowest_s * 1e6));
  if (slowest_s <= kMostSeconds) return {"counters", passed, cost};
  return {"counters", failed, cost + "; update its firmware, or give --no-collector.counters"};
}

std::vector<Readiness> check_sensors(const verbs::PortChoice& choice) {
  std::vector<Readiness> sensors = verbs::check_readiness(choice);
  for (const service::SensorKind& kind : service::all_sensors())
    sensors.push_back(kind.readiness());
  sensors.push_back({"recordings", true, {"`graylink diagnose` needs no device or privilege"}});
  return sensors;
}

class Doctor final : public Command {
 public:
  Usage usage() override {
    return {.name = "doctor",
            .summary = "Say which sensors can run on this host, and what the others need",
            .options = {{"--json", "", "Print the result as JSON", &json_},
                        {"--bundle", "",
                         "Print, as JSON, what a bug report should say of this host", &bundle_},
                        {"--self-test", "", "Try what graylink assumes of a NIC, between two ports",
                         &self_test_},
                        {"--device", "DEVICE[:PORT]",
                         "Look at this device; may be repeated (default: all)", &ports_.devices},
                        {"--path.sysfs", "DIR", "Where to find the counters' sysfs (default: /sys)",
                         &sysfs_}},
            .footer =
                "It changes nothing, and only --self-test sends packets. That takes five seconds,\n"
                "and exits 2 if a trial fails."};
  }

  int run() override {
    if (self_test_) return self_test();
    Json json = Json::array();
    Page page = Page::for_stdout();
    for (const Readiness& sensor : check_sensors(ports_)) {
      json.push_back(
          {{"name", sensor.sensor}, {"ready", sensor.ready}, {"details", sensor.details}});
      page.line(fmt::format("{}: {}", sensor.sensor, sensor.ready ? "ready" : "unavailable"),
                sensor.ready ? Tone::good : Tone::warning);
      for (const std::string& detail : sensor.details) page.item("  - ", detail);
    }
    Json whole = bundle_ ? describe_host(sysfs_) : Json::object();
    whole["sensors"] = std::move(json);
    fmt::print("{}", json_ || bundle_ ? dump(whole, 2) + '\n' : page.text());
    return kExitOk;
  }

 private:
  int self_test() const {
    constexpr std::array kWords{"passed", "failed", "untried"};
    constexpr std::array kTones{Tone::good, Tone::bad, Tone::warning};
    std::vector<verbs::Trial> trials = verbs::test_ports(ports_);
    trials.push_back(try_counters(ports_, sysfs_));
    Json json = Json::array();
    Page page = Page::for_stdout();
    for (const auto& [name, outcome, detail] : trials) {
      const auto index = static_cast<size_t>(outcome);
      json.push_back({{"name", name}, {"outcome", kWords.at(index)}, {"detail", detail}});
      page.line(fmt::format("{}: {}", name, kWords.at(index)), kTones.at(index));
      page.item("  - ", detail);
    }
    fmt::print("{}", json_ || bundle_ ? dump(Json{{"trials", json}}, 2) + '\n' : page.text());
    const bool has_failed =
        std::ranges::count(trials, verbs::Trial::Outcome::failed, &verbs::Trial::outcome) > 0;
    return has_failed ? kExitBadInput : kExitOk;
  }

  verbs::PortChoice ports_{.nccl = verbs::NcclSettings::of_this_process()};
  bool self_test_ = false;
  bool json_ = false;
  bool bundle_ = false;
  std::string sysfs_ = "/sys";
};

}  // namespace

std::unique_ptr<Command> make_doctor() {
  return std::make_unique<Doctor>();
}

}  // namespace graylink::cli
