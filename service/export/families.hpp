#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/export/metrics.hpp"

namespace graylink::service {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Labels that any collector accepts: one byte of bad UTF-8 would fail a whole scrape. Those with
// no value are left out.
Labels labels(std::initializer_list<std::pair<std::string_view, std::string_view>> pairs);

// A family named graylink_NAME, which is a counter if that ends in _total and otherwise a gauge.
class Family {
 public:
  Family(Families& families, std::string_view name, std::string_view help);

  // A value that is unknown or not finite is absent, and so is a family with no values.
  void add(Labels labels, std::optional<double> value);
  void add(std::optional<double> value) { add({}, value); }

 private:
  Families* families_;
  prometheus::MetricFamily empty_;
  std::optional<size_t> index_;
};

// What every graylink process says of itself.
void add_process(Families& families, double started);

std::string_view version();

inline std::optional<double> seconds_of(std::optional<double> us) {
  return us ? std::optional(*us / 1e6) : std::nullopt;
}

}  // namespace graylink::service
