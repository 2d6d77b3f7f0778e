#include "service/hub/class_vote.hpp"

namespace graylink::service {

bool ClassVote::vote(AgentId agent, const std::optional<verbs::ClassHint>& hint) {
  const verbs::ServiceClass before = choice().service;
  if (const auto old = votes_.extract(agent); old && --counts_[old.mapped()] == 0)
    counts_.erase(old.mapped());
  if (hint) ++counts_[votes_[agent] = *hint];
  const auto weight = [&](const verbs::ClassHint& it) {
    const auto count = counts_.find(it);
    return count == counts_.end() ? std::pair(false, size_t{0})
                                  : std::pair(it.is_of_qps, count->second);
  };
  for (const auto& [other, count] : counts_) {
    if (weight(other) > weight(leader_)) leader_ = other;
  }
  return choice().service != before;
}

verbs::ClassHint ClassVote::choice() const {
  return {{given_.tclass.value_or(leader_.service.tclass), given_.sl.value_or(leader_.service.sl)},
          given_.tclass || leader_.source.empty() ? "the hub's settings" : leader_.source};
}

}  // namespace graylink::service
