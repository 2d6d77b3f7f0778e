#pragma once

#include <map>

#include "core/util/json_writer.hpp"
#include "service/export/views.hpp"

namespace graylink::service {

// The open findings that are not silenced, as Alertmanager's alerts. It takes an alert that is not
// sent again for resolved, so those of a hub that has died end by themselves.
class Alerts {
 public:
  // The body to post now, if any. Only a change is sent while an earlier body is still waiting.
  std::optional<std::string> update(const HubView& view, bool is_waiting, double uptime);

 private:
  std::map<uint64_t, Json> firing_;
  double next_refresh_ = 0;
};

}  // namespace graylink::service
