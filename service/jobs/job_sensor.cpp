#include "service/jobs/job_sensor.hpp"

#include <cmath>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/os_error.hpp"
#include "core/error.hpp"
#include "service/jobs/job_collector.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kPeriod = 2s;
constexpr size_t kMostRecords = 128;

// Anyone may add a file, and only the agent may list them or remove another's.
constexpr mode_t kDropBox = S_ISVTX | 0733;

class JobSensor final : public Sensor {
 public:
  explicit JobSensor(const AgentSettings& settings)
      : path_(settings.samples),
        collector_({.directory = path_,
                    .host = settings.host,
                    .sysfs = settings.sysfs,
                    .ports = settings.ports,
                    .traces = settings.traces,
                    .most_records = kMostRecords,
                    .is_shared = true}) {}

  ~JobSensor() override {
    if (directory_) unlinkat(directory_.get(), sampler::kHeartbeatName, 0);
  }

  void read(Time now, Sensed& out, AgentView& /*view*/) override {
    if (now < next_) return;
    next_ = now + kPeriod - 100ms;
    announce();
    const auto seconds = [](auto time) {
      return std::round(std::chrono::duration<double>(time.time_since_epoch()).count() * 1e3) / 1e3;
    };
    std::ranges::move(collector_.collect(seconds(now), seconds(std::chrono::system_clock::now())),
                      std::back_inserter(out.records));
  }

 private:
  // Makes the directory, again if someone has cleaned it away, and tells samplers to use it.
  void announce() {
    const bool is_new = mkdir(path_.c_str(), 0700) == 0;
    Fd directory(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status{};
    if (!directory || fstat(directory.get(), &status) != 0 ||
        (is_new && fchmod(directory.get(), kDropBox) != 0)) {
      throw OsError(errno, "open " + path_, "give --path.samples a directory on a tmpfs");
    }
    if (status.st_uid != geteuid())
      throw Error("{} belongs to another user; remove it, or give --path.samples", path_);
    directory_ = std::move(directory);
    if (utimensat(directory_.get(), sampler::kHeartbeatName, nullptr, AT_SYMLINK_NOFOLLOW) == 0)
      return;
    unlinkat(directory_.get(), sampler::kHeartbeatName, 0);
    mknodat(directory_.get(), sampler::kHeartbeatName, S_IFREG | 0644, 0);
  }

  std::string path_;
  Fd directory_;
  JobCollector collector_;
  Time next_;
};

}  // namespace

std::unique_ptr<Sensor> make_job_sensor(const AgentSettings& settings) {
  return std::make_unique<JobSensor>(settings);
}

}  // namespace graylink::service
