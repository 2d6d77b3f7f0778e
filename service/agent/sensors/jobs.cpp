#include "service/agent/sensors/jobs.hpp"

#include <cmath>

#include <fcntl.h>
#include <sys/stat.h>

#include "service/jobs/drop_box.hpp"
#include "service/jobs/job_collector.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kPeriod = 2s;
constexpr size_t kMostRecords = 128;

class JobSensor final : public Sensor {
 public:
  explicit JobSensor(const AgentSettings& settings)
      : box_(settings.samples),
        collector_({.directory = box_.path(),
                    .host = settings.host,
                    .sysfs = settings.sysfs,
                    .ports = settings.ports,
                    .traces = settings.traces,
                    .most_records = kMostRecords,
                    .is_shared = true}) {}

  void read(Time now, Sensed& out, AgentView& /*view*/) override {
    if (now < next_) return;
    next_ = now + kPeriod - 100ms;
    box_.announce();
    const auto seconds = [](auto time) {
      return std::round(std::chrono::duration<double>(time.time_since_epoch()).count() * 1e3) / 1e3;
    };
    std::ranges::move(collector_.collect(seconds(now), seconds(std::chrono::system_clock::now())),
                      std::back_inserter(out.records));
  }

 private:
  DropBox box_;
  JobCollector collector_;
  Time next_;
};

}  // namespace

std::unique_ptr<Sensor> make_job_sensor(const AgentSettings& settings) {
  return std::make_unique<JobSensor>(settings);
}

}  // namespace graylink::service
