#include <fmt/core.h>

#include "cli/commands/bundle.hpp"
#include "cli/options/command.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"
#include "service/agent/sensors/sensor.hpp"
#include "verbs/readiness.hpp"

namespace graylink::cli {
namespace {

std::vector<Readiness> check_sensors() {
  std::vector<Readiness> sensors = verbs::check_readiness();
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
                        {"--path.sysfs", "DIR", "Where the bundle finds sysfs (default: /sys)",
                         &sysfs_}},
            .footer = "It sends no packet and changes nothing."};
  }

  int run() override {
    Json json = Json::array();
    Page page = Page::for_stdout();
    for (const Readiness& sensor : check_sensors()) {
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
  bool json_ = false;
  bool bundle_ = false;
  std::string sysfs_ = "/sys";
};

}  // namespace

std::unique_ptr<Command> make_doctor() {
  return std::make_unique<Doctor>();
}

}  // namespace graylink::cli
