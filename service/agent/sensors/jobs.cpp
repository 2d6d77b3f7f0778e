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
constexpr uint64_t kBytesToTakeOver = 100;
// The hub leaves a sixth of each switch's budget when it paces the probes' traces.
constexpr double kProbeTracesPerJobTrace = 5;

class JobSensor final : public Sensor {
 public:
  explicit JobSensor(const SensorSettings& settings)
      : settings_class_(verbs::class_in(settings.ports.nccl).value_or(verbs::ClassHint())),
        directory_(settings.samples),
        collector_({.directory = directory_.path(),
                    .host = settings.host,
                    .sysfs = settings.sysfs,
                    .ports = settings.ports,
                    .traces = settings.traces,
                    .most_records = kMaxRecords,
                    .is_shared = true}) {}

  void read(Time now, SensorOutput& out, AgentView& view) override {
    if (now >= next_) {
      next_ = now + kPeriod - 100ms;
      directory_.announce();
      const auto seconds = [](auto time) {
        return std::round(std::chrono::duration<double>(time.time_since_epoch()).count() * 1e3) /
               1e3;
      };
      collector_.pace_traces(kProbeTracesPerJobTrace * view.trace_s_per_flow);
      std::vector<Record> records =
          collector_.collect(seconds(now), seconds(std::chrono::system_clock::now()));
      learn_class(records);
      std::ranges::move(records, std::back_inserter(out.records));
    }
    if (tclass_) {
      const verbs::ServiceClass service{*tclass_, settings_class_.service.sl};
      out.introduction.job_class = {service, "the QPs of jobs", true};
    }
  }

 private:
  // It changes only for one that carries far more, so two jobs cannot swing it to and fro.
  void learn_class(std::span<const Record> records) {
    std::map<uint8_t, uint64_t> bytes;
    for (const Record& record : records) {
      const auto* qp = std::get_if<QpReport>(&unbox<JobRecord>(record)->report);
      if (qp != nullptr && qp->tclass && qp->bytes > 0) bytes[*qp->tclass] += qp->bytes;
    }
    if (bytes.empty()) return;
    const auto most = *std::ranges::max_element(bytes, {}, [](auto it) { return it.second; });
    if (!tclass_ || bytes[*tclass_] < most.second / kBytesToTakeOver) tclass_ = most.first;
  }

  verbs::ClassHint settings_class_;
  std::optional<uint8_t> tclass_;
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
