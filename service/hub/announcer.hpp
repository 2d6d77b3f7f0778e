#pragma once

#include <map>

#include "service/export/views.hpp"
#include "service/hub/finding_log.hpp"

namespace graylink::service {

// Chooses the webhook's calls. A failure of many links opens its findings over a few seconds, so
// those wait until no more come, and go in one call.
class Announcer {
 public:
  // The bodies to send now. It marks the open findings that they announce.
  std::vector<std::string> calls(std::vector<FindingLog::Entry>& open,
                                 std::span<const FindingLog::Entry> closed, const HubView& view,
                                 double uptime);

 private:
  struct Wait {
    double began = 0;
    double last_grew = 0;
    size_t findings = 0;
  };

  bool should_wait(Symptom symptom, size_t findings, const Verdict& verdict, double uptime);

  std::map<Symptom, Wait> waits_;
};

}  // namespace graylink::service
