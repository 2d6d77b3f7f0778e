#include "service/check/rendezvous.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

constexpr double kQuickReportMs = 200;  // while a rank waits for the next phase

// A launcher's Ctrl-C reaches the other ranks up to this long before rank 0.
constexpr double kSignalSpreadSeconds = 1;

}  // namespace

void Rendezvous::require_valid(const AgentReport& report) const {
  if (report.ranks == 0) throw Error("this is a check, not a hub; give --hub a hub's address");
  if (report.ranks != ranks_.size() || report.rank >= ranks_.size()) {
    throw Error("rank 0 expects {}, not {}; give every process the same --ranks",
                count_of(ranks_.size(), "rank"), report.ranks);
  }
  const Rank& rank = ranks_[report.rank];
  if (rank.host.empty() && !admits_) {
    throw Error("the check began without rank {}; give rank 0 a longer --wait", report.rank);
  }
  if (!rank.host.empty() && rank.instance != report.instance) {
    throw Error("rank {} has joined already, from {}; give each process its own --rank",
                report.rank, rank.host);
  }
}

HubOrders Rendezvous::forward(AgentReport report, double now) {
  Rank& rank = ranks_[report.rank];
  if (const std::optional<Introduction>& it = report.introduction) {
    rank.no_port.reset();
    if (it->nics.empty()) rank.no_port = it->problems.empty() ? "" : it->problems.front();
  }
  report.stalled = report.stalled && end_;  // before the probes, a stall spoils nothing
  rank.stalled = rank.stalled || report.stalled;
  for (const Observation& probes : report.samples) probes_sent_ += probes.sent;

  // A rank that has finished still answers probes, so to the Fleet it has not left.
  const bool finished = std::exchange(report.finished, false);
  const std::string scope = report.scope = std::to_string(report.rank);
  rank.host = report.host;
  rank.instance = report.instance;
  HubOrders orders = fleet_.sync(std::move(report), now);
  rank.agent = fleet_.id_of(rank.host, scope);
  rank.last_heard = now;
  if (finished && !rank.finished) rank.finished = now;
  return orders;
}

HubOrders Rendezvous::sync(AgentReport report, double now) {
  using enum HubOrders::Phase;
  const std::scoped_lock lock(mutex_);
  require_valid(report);
  ranks_[report.rank].dismissed = exit_status_.has_value();
  if (exit_status_) return {.phase = leave, .exit_status = static_cast<uint8_t>(*exit_status_)};

  HubOrders orders = forwards_ ? forward(std::move(report), now) : HubOrders();
  double pause_ms = kQuickReportMs;
  if (end_ && now < *end_) {
    orders.phase = probe;
    pause_ms = std::min<double>(1000 * (*end_ - now), orders.report_after_ms);
  } else {
    orders.phase = end_ ? finish : gather;
  }
  orders.report_after_ms = static_cast<uint32_t>(pause_ms);
  return orders;
}

void Rendezvous::stop_admitting() {
  const std::scoped_lock lock(mutex_);
  admits_ = false;
}

void Rendezvous::probe_until(double end) {
  const std::scoped_lock lock(mutex_);
  end_ = end;
}

void Rendezvous::stop_forwarding() {
  const std::scoped_lock lock(mutex_);
  forwards_ = false;
}

void Rendezvous::dismiss(int exit_status) {
  const std::scoped_lock lock(mutex_);
  exit_status_ = exit_status;
}

std::vector<std::string> Rendezvous::missing() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    if (ranks_[i].host.empty()) names.push_back(fmt::format("rank {}", i));
  }
  return names;
}

bool Rendezvous::all_finished() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(ranks_, [](const Rank& it) { return it.host.empty() || it.finished; });
}

bool Rendezvous::all_dismissed() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(ranks_, [&](const Rank& it) { return it.dismissed || !lasted(it); });
}

uint64_t Rendezvous::probes_sent() const {
  const std::scoped_lock lock(mutex_);
  return probes_sent_;
}

AgentId Rendezvous::agent_of(uint32_t rank) const {
  const std::scoped_lock lock(mutex_);
  return ranks_.at(rank).agent;
}

bool Rendezvous::lasted(const Rank& rank) const {
  return rank.finished && *rank.finished + kSignalSpreadSeconds >= end_;
}

std::vector<AbsenceRecord> Rendezvous::absences(double start, const std::string& hint) const {
  const std::scoped_lock lock(mutex_);
  std::vector<AbsenceRecord> absent;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const Rank& rank = ranks_[i];
    if (rank.host.empty()) {
      absent.push_back(
          {fmt::format("rank {}", i), fmt::format("rank {} never arrived{}", i, hint)});
    } else if (rank.no_port) {
      absent.push_back(
          {rank.host, fmt::format("rank {} has no port to probe from: {}", i, *rank.no_port)});
    } else if (!lasted(rank)) {
      absent.push_back(
          {rank.host, fmt::format("rank {} stopped reporting after {:.3g} s; probes to it "
                                  "since then are not counted as loss",
                                  i, std::max(rank.last_heard - start, 0.0))});
    } else if (rank.stalled) {
      log::warn("rank {} on {} stalled or could not answer, so its probes around then are left out",
                i, rank.host);
    }
  }
  return absent;
}

}  // namespace graylink::service
