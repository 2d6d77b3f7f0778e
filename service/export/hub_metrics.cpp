#include <algorithm>
#include <mutex>
#include <set>

#include "service/export/families.hpp"
#include "service/export/link_states.hpp"
#include "service/export/link_totals.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxFindings = 1024;
constexpr double kFadeSeconds = 5;

Labels link_labels(const Topology& fabric, LinkId link) {
  const Port& from = fabric.from(link);
  const Port& to = fabric.to(link);
  return labels({{"from", fabric.node(from.node).name},
                 {"to", fabric.node(to.node).name},
                 {"from_port", port_label(from)},
                 {"to_port", port_label(to)}});
}

Labels finding_labels(const Topology& fabric, const Finding& finding) {
  const Suspect& suspect = finding.suspect;
  Labels all = labels({{"kind", name_of(suspect.kind)},
                       {"symptom", name_of(finding.symptom)},
                       {"name", suspect.name}});
  if (suspect.is_fabric_link()) {
    std::ranges::move(link_labels(fabric, suspect.id), std::back_inserter(all));
  } else if (suspect.kind == Suspect::Kind::link) {
    std::ranges::move(
        labels({{"from", suspect.from}, {"to", suspect.to}, {"from_port", suspect.from_port}}),
        std::back_inserter(all));
  }
  return all;
}

void add_verdict(Families& out, const HubView& view) {
  const Verdict& verdict = *view.verdict;
  Family status(out, "status", "1 for the verdict's status, and 0 for the other two.");
  for (const Status each : {Status::healthy, Status::degraded, Status::unknown}) {
    status.add(labels({{"status", name_of(each)}}), verdict.status == each);
  }
  Family(out, "verdict_time_seconds", "When the verdict was reached, in Unix time.").add(view.now);
  Family(out, "findings", "Open findings.").add(verdict.findings.size());
  Family(out, "flows", "Flows in the window of evidence.").add(verdict.flows);
  Family(out, "typical_rtt_seconds", "A normal round trip.")
      .add(seconds_of(verdict.typical_rtt_us));
  Family(out, "least_delay_seconds", "A smaller added delay would pass as normal.")
      .add(seconds_of(verdict.least_delay_us));
}

void add_findings(Families& out, const HubView& view) {
  Family info(out, "finding_info", "1 for each open finding, with its cause.");
  Family confidence(out, "finding_confidence_ratio",
                    "The probability that the suspect or an alternative is at fault.");
  Family alternatives(out, "finding_alternatives",
                      "Other suspects that the evidence cannot tell from this one.");
  Family delay(out, "finding_added_delay_seconds", "The delay that the suspect adds.");
  Family loss(out, "finding_loss_ratio", "The share of packets that the suspect loses.");
  Family silenced(out, "finding_silenced", "1 if an operator has silenced the finding.");
  std::set<Labels> seen;
  for (const Finding& finding : view.verdict->findings) {
    if (seen.size() == kMaxFindings) break;
    Labels own = finding_labels(*view.verdict->fabric, finding);
    if (!seen.insert(own).second) continue;
    confidence.add(own, finding.confidence);
    alternatives.add(own, finding.alternatives.size());
    delay.add(own, seconds_of(finding.added_delay_us));
    loss.add(own, finding.loss_rate);
    silenced.add(own, silence_of(view, finding) != nullptr);
    // The cause is often learned late, and must not make the other series new ones.
    own.push_back({"cause", std::string(name_of(finding.cause))});
    info.add(std::move(own), 1);
  }
}

void add_hub(Families& out, const HubView& view) {
  using State = AgentHealth::State;
  Family agents(out, "agents", "Agents that the hub knows, by state.");
  for (const State state : {State::reporting, State::troubled, State::silent}) {
    agents.add(labels({{"state", name_of(state)}}),
               std::ranges::count(view.agents, state, &AgentHealth::state));
  }
  Family(out, "silences", "Silences in force.").add(view.silences.size());
  const HubCounts& counts = view.counts;
  Family(out, "hub_batches_total", "Reports and posted batches accepted.").add(counts.batches);
  Family(out, "hub_duplicate_batches_total", "Batches that came again and counted once.")
      .add(counts.duplicate_batches);
  Family(out, "hub_received_bytes_total", "Bytes of batches.").add(counts.received_bytes);
  Family refused(out, "hub_refused_requests_total", "Requests refused, by reason.");
  for (const auto& [reason, count] : counts.refused) {
    refused.add(labels({{"reason", reason}}), count);
  }
  Family(out, "hub_store_up", "1 if the database takes writes.").add(counts.store_up());
  Family(out, "hub_store_errors_total", "Failed writes to the database.").add(counts.store_errors);
  Family(out, "hub_webhook_errors_total", "Failed calls of the webhook.")
      .add(counts.webhook_errors);
  Family(out, "hub_webhook_dropped_total", "Calls of the webhook that were given up.")
      .add(counts.webhook_dropped);
  Family(out, "hub_dropped_history_rows_total", "Rows lost while the database was down.")
      .add(counts.history_dropped);
  Family(out, "drained_hosts", "Hosts that hold a place under the prologs' cap.")
      .add(counts.drained_hosts);
  Family(out, "hub_update_duration_seconds", "How long the latest run of inference took.")
      .add(counts.update_seconds);
}

// The cables of suspects, and then `most` links: those between switches before those to NICs.
// Which of the latter are chosen does not depend on the verdict, so their series do not churn.
std::vector<LinkId> choose_links(const Topology& fabric, const std::vector<LinkState>& states,
                                 size_t most) {
  std::vector<LinkId> chosen;
  size_t spare_suspects = 2 * kMaxFindings;
  for (const bool to_nics : {false, true}) {
    for (LinkId link = 0; link < fabric.link_count(); link += 2) {
      if (to_nics != (fabric.node(fabric.from(link).node).is_nic() ||
                      fabric.node(fabric.to(link).node).is_nic())) {
        continue;
      }
      const bool suspect = is_suspect(states[link]) || is_suspect(states[reverse(link)]);
      size_t& room = most < 2 && suspect ? spare_suspects : most;
      if (room < 2) continue;
      room -= 2;
      chosen.insert(chosen.end(), {link, reverse(link)});
    }
  }
  return chosen;
}

void add_links(Families& out, const Verdict& verdict, const std::vector<LinkSums>& sums,
               size_t most) {
  const std::vector<LinkState> states = link_states(verdict);
  const auto suspects = std::ranges::count_if(states, is_suspect);
  const auto unobserved = std::ranges::count(states, LinkState::unobserved);
  Family links(out, "links", "Directed links, by state.");
  links.add(labels({{"state", "healthy"}}), std::ssize(states) - suspects - unobserved);
  links.add(labels({{"state", "suspect"}}), suspects);
  links.add(labels({{"state", "unobserved"}}), unobserved);

  const std::vector<LinkId> chosen = choose_links(*verdict.fabric, states, most);
  Family(out, "links_omitted", "Links without series of their own, because of the limit.")
      .add(states.size() - chosen.size());
  Family observed(out, "link_observed", "1 if enough packets crossed the link to judge it.");
  Family packets(out, "link_packets_total", "Measured packets that crossed the link.");
  Family lost(out, "link_lost_packets_total", "Losses among the packets that crossed the link.");
  Family delay(out, "link_added_delay_seconds", "How much slower than their peers its flows are.");
  // A name with a control character has the label of one that spells it out as \xNN.
  const auto has_escape = [](const auto& it) { return it.value.find('\\') != std::string::npos; };
  std::set<Labels> escaped;
  for (const LinkId link : chosen) {
    Labels own = link_labels(*verdict.fabric, link);
    if (std::ranges::any_of(own, has_escape) && !escaped.insert(own).second) continue;
    packets.add(own, sums[link].packets);
    lost.add(own, sums[link].lost);
    delay.add(own, seconds_of(sums[link].delay_us()));
    observed.add(std::move(own), states[link] != LinkState::unobserved);
  }
}

}  // namespace

class HubMetrics::Impl {
 public:
  explicit Impl(size_t max_links) : max_links_(std::min(max_links, kMaxMaxLinks)) {}

  void update(std::shared_ptr<const HubView> view) {
    const std::scoped_lock lock(mutex_);
    totals_.add(*view->verdict);
    std::set<uint64_t> open;
    for (const Finding& finding : view->verdict->findings) {
      open.insert(finding.id);
      if (!open_.contains(finding.id)) ++opened_;
    }
    open_ = std::move(open);
    view_ = std::move(view);
  }

  Families collect() const {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const HubView> view = view_;
    const std::vector<LinkSums> sums = totals_.links();
    const uint64_t opened = opened_;
    lock.unlock();

    Families out;
    if (!view) return out;
    add_process(out, view->started);
    add_verdict(out, *view);
    Family(out, "findings_opened_total", "Findings that have opened.").add(opened);
    add_findings(out, *view);
    add_hub(out, *view);
    add_links(out, *view->verdict, sums, max_links_);
    return out;
  }

 private:
  size_t max_links_;
  mutable std::mutex mutex_;
  std::shared_ptr<const HubView> view_;
  LinkTotals totals_{kFadeSeconds};
  std::set<uint64_t> open_;
  uint64_t opened_ = 0;
};

HubMetrics::HubMetrics(size_t max_links) : impl_(std::make_unique<Impl>(max_links)) {}

HubMetrics::~HubMetrics() = default;

void HubMetrics::update(std::shared_ptr<const HubView> view) {
  impl_->update(std::move(view));
}

Families HubMetrics::collect() const {
  return impl_->collect();
}

}  // namespace graylink::service
