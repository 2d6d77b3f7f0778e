#include "core/fans.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"

namespace graylink {

Fans::Fans(LinkId link_count) : singles_(link_count), holding_(link_count) {
  std::iota(singles_.begin(), singles_.end(), 0);
}

FanId Fans::intern(std::vector<LinkId> links) {
  if (links.size() == 1) return links.front();
  std::ranges::sort(links);
  if (const auto known = ids_.find(links); known != ids_.end()) return known->second;
  held_ += links.size();
  if (held_ > kMaxLinks) {
    throw Error(
        "the flows with unknown paths may take more than {} links in all; trace their paths, or "
        "diagnose fewer hosts at once",
        format_count(kMaxLinks));
  }
  const auto fan = static_cast<FanId>(size());
  for (const LinkId link : links) holding_[link].push_back(fan);
  wide_.push_back(&ids_.emplace(std::move(links), fan).first->first);
  return fan;
}

}  // namespace graylink
