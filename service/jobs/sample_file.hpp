#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string_view>

#include "core/records/record.hpp"
#include "verbs/sampler/layout.hpp"

// Reads what a sampled process wrote. Any user can write such a file, so it is copied before it is
// looked at, and no value in it is used as a size or an index without a check.
namespace graylink::service {

bool looks_like_samples(std::string_view start);

// A file of samples at one moment.
struct SampleImage {
  static constexpr size_t kMaxBytes = sampler::file_bytes(sampler::kMaxSlots);

  // Throws if the bytes are not a file of this version.
  SampleImage(std::string_view bytes, const std::string& name);

  // Who wrote it, by its own account.
  JobProcess process() const;

  sampler::Header header{};
  std::vector<sampler::Slot> slots;
};

// Empty for a GID that is no IP address.
std::string address_of(const std::array<uint8_t, 16>& gid);

std::string device_of(const sampler::QpSlot& qp);

// A connected QP's flow label, which is made from the two numbers if the program set none, and the
// UDP source port that Linux derives from it.
uint32_t flow_label_of(const sampler::QpSlot& qp);
uint16_t source_port_of(uint32_t flow_label);

// What only the host knows of a QP.
struct QpSetting {
  bool is_watched = true;
  bool follows_flow_label = true;  // its driver takes the source port from that
  std::optional<Path> path;
  const std::map<double, uint64_t>* rnr_naks = nullptr;  // by time, if its port counts them
};

// Turns one file's rising counts into records of what is new.
class SampleReader {
 public:
  // A QP with nothing new is reported this often, to keep it known.
  static constexpr double kRepeatSeconds = 15;
  static constexpr double kLongAgo = -std::numeric_limits<double>::infinity();

  struct Reading {
    double now = 0;            // seconds, on a clock that never steps
    double t = 0;              // Unix seconds
    double oldest = kLongAgo;  // times and errors that may be from before this are left out
    bool process_ended = false;
    size_t most_slots = sampler::kMaxSlots;         // the others wait their turn, and lose no byte
    size_t most_failed_slots = sampler::kMaxSlots;  // besides; those with new errors come first
    std::function<QpSetting(const sampler::QpSlot&)> setting_of;
  };

  // The file was made after `made_after`.
  explicit SampleReader(JobProcess process, double made_after = kLongAgo)
      : process_(std::move(process)), read_at_(made_after) {}

  const JobProcess& process() const { return process_; }

  // Returns whether all that was new has been reported.
  bool read(const SampleImage& image, const Reading& reading, std::vector<Record>& out);

  // What has been reported so far, for the reader that takes over after a restart. One of another
  // version, or from before a reboot, is not taken up.
  std::string bookmark() const;
  void resume(std::string_view bookmark, double now);

 private:
  // The counts of a slot that can blame a link.
  struct Events {
    uint64_t sampled = 0;
    std::array<uint32_t, sampler::kStatuses> errors{};

    static Events of(const sampler::Slot& slot);
    bool operator==(const Events&) const = default;
  };

  struct Reported {
    sampler::Slot slot{};  // as it was
    std::optional<double> at;
    std::optional<Path> path;
    double unreported_after = kLongAgo;  // no time that is yet to be reported is older
    Events last_read;
  };

  void pass_over_old_events(const sampler::Slot& slot, Reported& reported,
                            const Reading& reading) const;
  bool report_slot(const sampler::Slot& slot, Reported& reported, const Reading& reading,
                   std::vector<Record>& out) const;
  void report_pace(const SampleImage& image, const Reading& reading, std::vector<Record>& out);

  JobProcess process_;
  double read_at_;
  std::vector<Reported> reported_;
  size_t cursor_ = 0;

  struct Pace {
    uint64_t serial = 0;
    uint64_t bytes = 0;
    uint64_t turns = 0;
    uint64_t turn_ns = 0;
    uint64_t held_ns = 0;
  };
  std::vector<Pace> paces_;  // by slot
  std::optional<double> paced_at_;
  std::optional<double> overflow_reported_at_;
};

// The records in a file that a process left behind.
std::vector<Record> read_sample_file(std::string_view bytes, const std::string& name);

// A record for each NIC that the records' QPs send from and `known` lacks.
std::vector<Record> nics_in(const std::vector<Record>& records, std::vector<std::string>& known);

}  // namespace graylink::service
