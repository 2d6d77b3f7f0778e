#include "core/topology/ecmp.hpp"

#include <algorithm>
#include <numeric>

#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {

EcmpGroups::EcmpGroups(LinkId link_count) : singles_(link_count), holding_(link_count) {
  std::iota(singles_.begin(), singles_.end(), 0);
}

GroupId EcmpGroups::intern(std::vector<LinkId> links) {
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
  const auto group = static_cast<GroupId>(size());
  for (const LinkId link : links) holding_[link].push_back(group);
  wide_.push_back(&ids_.emplace(std::move(links), group).first->first);
  return group;
}

}  // namespace graylink
