#pragma once

#include <map>
#include <memory>

#include "base/fd.hpp"
#include "service/jobs/host_ports.hpp"
#include "service/jobs/kernel_qps.hpp"
#include "service/jobs/sample_file.hpp"
#include "verbs/ports.hpp"

namespace graylink::service {

class JobTracer;

// Follows the files of samples in a directory, traces their QPs, and finds the QPs that they lack.
class JobCollector {
 public:
  static constexpr size_t kMaxFiles = 256;
  static constexpr size_t kMaxBytesPerRound = size_t{32} << 20;

  struct Settings {
    std::string directory;
    std::string host;
    std::string sysfs = "/sys";
    verbs::PortChoice ports;
    bool traces = true;
    size_t most_records = SIZE_MAX;  // of QPs in one round
    // Every user writes to the directory. A file is then believed only about this host's own
    // addresses, and processes that have no file are reported too.
    bool is_shared = false;
  };

  explicit JobCollector(Settings settings);
  ~JobCollector();

  // `now` is seconds on a clock that never steps, and `t` is Unix seconds.
  std::vector<Record> collect(double now, double t);

  // Lets it trace one flow in this time, on average.
  void pace_traces(double seconds_per_flow) { trace_s_per_flow_ = seconds_per_flow; }
  bool has_traced_all() const;

 private:
  struct File {
    Fd fd;
    double made_after = 0;
    double found_at = 0;
    std::optional<SampleReader> reader;
    Fd bookmark;  // an agent's own file beside it
    std::optional<double> ended_at;
    std::vector<std::pair<std::string, uint32_t>> qps;  // sorted, by device and number
  };

  void find_files(double now);
  size_t read(const std::string& name, File& file, SampleReader::Reading reading,
              std::vector<Record>& out);
  std::string bookmark_path(const std::string& name) const;
  void resume(const std::string& name, File& file, double now) const;
  JobProcess writer_of(const SampleImage& image, uint32_t owner, int locker);
  const std::string& user_named(uint32_t uid);
  bool is_watched(const std::string& device) const;
  QpSetting setting_of(const sampler::QpSlot& qp);
  void find_unsampled(const KernelList& kernel);
  void add_unsampled(double t, std::vector<Record>& out);

  Settings settings_;
  HostPorts ports_;
  std::unique_ptr<JobTracer> tracer_;  // made when there is something to trace
  std::map<std::string, File> files_;
  double all_found_at_ = SampleReader::kLongAgo;
  std::string next_file_;
  std::map<uint32_t, std::string> users_;
  KernelWatcher kernel_;
  std::vector<JobRecord> unsampled_;  // by the kernel's latest list
  std::optional<double> told_at_;
  double trace_s_per_flow_ = 0;
  size_t next_unsampled_ = 0;
};

}  // namespace graylink::service
