// Reports the samples of this host's jobs, and the QPs of those that run without the sampler.
#include <cmath>
#include <filesystem>

#include <unistd.h>

#include "service/agent/sensors/sensor.hpp"
#include "service/jobs/job_collector.hpp"
#include "service/jobs/sample_directory.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kPeriod = 2s;
constexpr size_t kMaxRecords = 128;

class JobSensor final : public Sensor {
 public:
  explicit JobSensor(const SensorSettings& settings)
      : directory_(settings.samples),
        collector_({.directory = directory_.path(),
                    .host = settings.host,
                    .sysfs = settings.sysfs,
                    .ports = settings.ports,
                    .traces = settings.traces,
                    .most_records = kMaxRecords,
                    .is_shared = true}) {}

  void read(Time now, SensorOutput& out, AgentView& /*view*/) override {
    if (now < next_) return;
    next_ = now + kPeriod - 100ms;
    directory_.announce();
    const auto seconds = [](auto time) {
      return std::round(std::chrono::duration<double>(time.time_since_epoch()).count() * 1e3) / 1e3;
    };
    std::ranges::move(collector_.collect(seconds(now), seconds(std::chrono::system_clock::now())),
                      std::back_inserter(out.records));
  }

 private:
  SampleDirectory directory_;
  JobCollector collector_;
  Time next_;
};

Readiness job_readiness() {
  const std::string parent = std::filesystem::path(sampler::kAgentDirectory).parent_path();
  if (access(parent.c_str(), W_OK) != 0) {
    return {"jobs", false, {parent + " is not writable; give the agent --path.samples on a tmpfs"}};
  }
  return {"jobs", true, {"the agent can take the samples of jobs in " + parent}};
}

}  // namespace

SensorKind job_sensor() {
  return {.name = "jobs",
          .help = "Report jobs' QPs and samples",
          .runs = [](const auto& settings, bool flag) { return flag && settings.has_hub(); },
          .make = make_sensor<JobSensor>,
          .readiness = job_readiness};
}

}  // namespace graylink::service
