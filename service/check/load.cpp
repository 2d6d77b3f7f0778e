#include "service/check/load.hpp"

#include <algorithm>
#include <utility>

#include "core/util/text.hpp"

namespace graylink::service {
LoadTest::LoadTest(const Evidence& evidence, const ProbePlan& plan,
                   std::optional<double> expected_gbps, Time now)
    : placement_(evidence, {}),
      service_(plan.service()),
      expected_gbps_(expected_gbps),
      legs_(drift::legs_of(evidence, placement_.table())) {
  for (const PlanNic& nic : plan.nics()) {
    if (const auto node = placement_.table().fabric->find(nic.record.name)) nics_[*node] = &nic;
  }
  for (drift::Leg& leg : legs_) leg.is_usable = nics_.contains(leg.src) && nics_.contains(leg.dst);
  begin(LoadStep::ask, now);
}

void LoadTest::begin(LoadStep step, Time now) {
  step_ = step;
  deadline_ = now + kStepTimeout;
  ++number_;
  orders_.clear();
  const auto order = [&](const PlanNic& nic) -> LoadOrder::End& {
    LoadOrder& its = orders_.try_emplace(nic.agent, LoadOrder{number_, step}).first->second;
    return its.ends.emplace_back(LoadOrder::End{.prober = nic.endpoint.address.key});
  };
  if (step == LoadStep::ask) {
    for (const auto& [node, nic] : nics_) order(*nic);
  }
  for (const drift::Leg* leg : running_) {
    for (const bool writes : {true, false}) {
      const PlanNic& own = *nics_.at(writes ? leg->src : leg->dst);
      const verbs::Endpoint& peer = nics_.at(writes ? leg->dst : leg->src)->endpoint;
      LoadOrder::End& end = order(own);
      end.writes = writes;
      end.way = {peer.address, service_, std::min(own.endpoint.mtu, peer.mtu),
                 (writes ? leg->sport : leg->return_sport).value_or(0)};
      end.remote = answers_[peer.address.key].offer;
    }
  }
  answers_.clear();
}

std::string LoadTest::sync(AgentId agent, const std::string& answer) {
  const auto order = orders_.find(agent);
  if (order == orders_.end()) return "";
  LoadAnswer told = answer.empty() ? LoadAnswer{} : decode_load_answer(answer);
  if (told.number != number_) return encode(order->second);
  for (LoadAnswer::End& end : told.ends) {
    if (std::ranges::count(order->second.ends, end.prober, &LoadOrder::End::prober) > 0)
      answers_[end.prober] = std::move(end);
  }
  orders_.erase(order);
  return "";
}

// A host that is busy on one NIC is running a job, whose other NICs may only be between steps.
void LoadTest::end_step() {
  std::set<NodeId> asked;
  for (const drift::Leg* leg : running_) asked.insert({leg->src, leg->dst});
  std::map<std::string, std::string> busy_hosts;
  for (const auto& [node, nic] : nics_) {
    if (step_ != LoadStep::ask && !asked.contains(node)) continue;
    const auto answer = answers_.find(key_of(node));
    const std::string problem =
        answer == answers_.end() ? "its rank did not answer" : answer->second.problem;
    if (problem.empty()) continue;
    left_out_.try_emplace(node, problem);
    if (step_ == LoadStep::ask) busy_hosts.try_emplace(nic->record.identity.host, nic->record.name);
  }
  for (const auto& [node, nic] : nics_) {
    if (const auto host = busy_hosts.find(nic->record.identity.host); host != busy_hosts.end())
      left_out_.try_emplace(node, "it shares a host with " + host->second);
  }
  for (drift::Leg& leg : legs_) {
    if (left_out_.contains(leg.src) || left_out_.contains(leg.dst)) leg.is_usable = false;
  }
  std::erase_if(running_, [](const drift::Leg* leg) { return !leg->is_usable; });
}

bool LoadTest::tick(Time now) {
  if (!orders_.empty() && now < deadline_) return false;
  end_step();
  if (step_ == LoadStep::offer || step_ == LoadStep::connect) {
    begin(step_ == LoadStep::offer ? LoadStep::connect : LoadStep::write, now);
    return false;
  }
  for (const drift::Leg* leg : std::exchange(running_, {}))
    transfers_.push_back({leg, std::clamp(answers_[key_of(leg->src)].gbps, 0.0, 1e6)});
  const FlowTable& table = placement_.table();
  if (round_ < kMaxRounds) {
    running_ = drift::plan_round(legs_, transfers_, table.router->groups(),
                                 table.fabric->link_count(), expected_gbps_);
  }
  round_ += running_.empty() ? 0 : 1;
  begin(LoadStep::offer, now);
  return running_.empty();
}

std::vector<Record> LoadTest::records() const {
  std::vector<Record> records;
  records.reserve(transfers_.size());
  for (const drift::TransferResult& result : transfers_) {
    records.push_back(drift::record_of(drift::Transfer{
        nics_.at(result.leg->src)->record.name, nics_.at(result.leg->dst)->record.name,
        result.leg->sport, result.gbps, expected_gbps_}));
  }
  return records;
}

std::vector<std::string> LoadTest::notes() const {
  std::vector<std::string> nics;
  nics.reserve(left_out_.size());
  for (const auto& [node, problem] : left_out_)
    nics.push_back(fmt::format("{} ({})", nics_.at(node)->record.name, problem.substr(0, 200)));
  std::vector<std::string> notes{fmt::format("The load test took {}.", count_of(round_, "round"))};
  if (!nics.empty()) notes.push_back(fmt::format("Not put under load: {}.", list_some(nics, 4)));
  return notes;
}

}  // namespace graylink::service
