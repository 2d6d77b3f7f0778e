// A kernel's log goes back for months, so not all that it holds is a fault today.
#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {
namespace {

constexpr uint64_t kFlapDowns = 3;  // fewer may be repairs, or restarts of the switch
constexpr double kBeforeJobSeconds = 3600;

class NicJudge {
 public:
  explicit NicJudge(const Account& account) {
    for (const Event& event : account.events) {
      if (event.what == Event::What::link_up)
        last_up_[{event.file, event.origin.host, event.device}] = event.last_line;
      if (event.of_kernel || !is_symptom(event)) continue;
      has_job_failed_ = true;
      if (event.origin.t) failed_at_ = std::min(failed_at_.value_or(HUGE_VAL), *event.origin.t);
    }
  }

  std::optional<EventRecord::What> judge(const Event& event) const {
    using What = EventRecord::What;
    const auto up = last_up_.find({event.file, event.origin.host, event.device});
    const bool has_recovered = up != last_up_.end() && up->second > event.last_line;
    const bool is_old = event.of_kernel && event.count == 1 && failed_at_ && event.origin.t &&
                        *event.origin.t < *failed_at_ - kBeforeJobSeconds;
    if (event.what == Event::What::link_down && !has_recovered) return What::port_lost;
    if (is_old) return std::nullopt;
    switch (event.what) {
      case Event::What::link_down:
        if (event.of_kernel && event.count >= kFlapDowns) return What::flapping;
        return has_job_failed_ ? What::port_lost : What::link_down;
      case Event::What::overheating:
        return What::overheating;
      case Event::What::bad_module:
        return What::bad_module;
      case Event::What::pcie_corrected:
        return What::pcie_corrected;
      case Event::What::pcie_failed:
        return What::pcie_failed;
      case Event::What::fatal_error:
        return What::fatal_error;
      default:
        return std::nullopt;
    }
  }

 private:
  std::map<std::tuple<uint32_t, std::string, std::string>, uint64_t> last_up_;
  bool has_job_failed_ = false;
  std::optional<double> failed_at_;
};

}  // namespace

std::vector<EventRecord> nic_faults(Account& account) {
  for (Event& event : account.events) {
    const auto name = account.devices.find({event.origin.host, event.device});
    if (name != account.devices.end()) event.device = name->second;
  }
  const NicJudge judge(account);
  std::vector<EventRecord> records;
  for (Event& event : account.events) {
    const auto what = judge.judge(event);
    if (!what) continue;
    // A NIC with no name at all still needs a place.
    const bool is_nameless = event.origin.host.empty() && event.device.empty();
    records.push_back(
        {event.origin.t, *what, event.origin.host,
         is_nameless ? "of an unnamed host" : event.device,
         fmt::format("{}: {}", account.source_of(event), sentence_of(event, account, {})),
         event.count});
    const bool is_slight =
        what == EventRecord::What::link_down ||
        (what == EventRecord::What::pcie_corrected && event.count < EventRecord::kManyCorrections);
    if (!is_slight) event.role = Moment::Role::cause;
  }
  return records;
}

}  // namespace graylink::postmortem
