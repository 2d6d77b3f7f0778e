#include "service/agent/probers.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/error.hpp"
#include "verbs/trials.hpp"

namespace graylink::service {
namespace {

void distrust_wrong_clock(verbs::PortInfo& port) {
  try {
    if (!port.clock || verbs::clock_keeps_time(port).value_or(true)) return;
    log::warn("the timestamps of {} do not keep time, so software times its probes", port.name);
    port.clock.reset();
  } catch (const OsError& error) {
    log::debug("{}", error.what());
  }
}

}  // namespace

void Probers::open() {
  std::vector<verbs::PortInfo> ports = verbs::find_ports(choice_);
  if (ports.empty()) throw Error("{}", verbs::explain_no_ports(choice_));
  if (ports.size() > kMaxNicsPerAgent) {
    throw Error("there are more than {} RDMA ports; choose some with --device", kMaxNicsPerAgent);
  }
  open(std::move(ports));
  next_look_ = Clock::now() + kLongestPause;
  pause_ = kLongestPause;
}

void Probers::open(std::vector<verbs::PortInfo> ports) {
  for (verbs::PortInfo& port : ports) {
    if (probers_.size() + problems_.size() >= kMaxNicsPerAgent) break;
    try {
      if (!port.problem.empty()) throw Error("{}: {}", port.name, port.problem);
      distrust_wrong_clock(port);
      verbs::PathTracer tracer = traces_ ? verbs::PathTracer() : verbs::PathTracer(nullptr);
      probers_.push_back(std::make_unique<verbs::Prober>(std::move(port), std::move(tracer)));
    } catch (const std::runtime_error& error) {
      problems_.emplace_back(error.what());
    }
  }
}

// Each named device is looked for alone, so that one that is missing hides no other.
void Probers::look_for_ports() {
  const std::vector<std::string> said = std::exchange(problems_, {});
  const size_t had = probers_.size();
  for (size_t i = 0; i < std::max<size_t>(choice_.devices.size(), 1); ++i) {
    verbs::PortChoice one = choice_;
    if (!choice_.devices.empty()) one.devices = {choice_.devices[i]};
    for (const auto& prober : probers_) one.excluded.push_back(prober->port().name);
    try {
      open(verbs::find_ports(one));
    } catch (const std::runtime_error& error) {
      problems_.emplace_back(error.what());
    }
  }
  if (probers_.empty() && problems_.empty()) problems_.push_back(verbs::explain_no_ports(choice_));
  for (size_t i = had; i < probers_.size(); ++i) {
    const verbs::PortInfo& port = probers_[i]->port();
    log::info("probing from {} ({})", port.name, port.ip.empty() ? port.guid : port.ip);
  }
  for (const std::string& problem : problems_) {
    if (std::ranges::count(said, problem) == 0) log::warn("not probing: {}", problem);
  }
}

std::vector<std::string> Probers::refresh(Time now) {
  std::vector<const verbs::PortInfo*> ports;
  ports.reserve(probers_.size());
  for (const auto& prober : probers_) ports.push_back(&prober->port());
  const std::vector<std::string> changes = verbs::look_for_changes(ports);

  std::vector<std::string> closed;
  for (size_t i = 0; i < probers_.size(); ++i) {
    const std::string reason = changes[i].empty() ? probers_[i]->failure() : changes[i];
    if (reason.empty()) continue;
    closed.push_back(probers_[i]->port().name);
    log::info("letting go of {}: {}", closed.back(), reason);
    probers_[i].reset();
  }
  std::erase(probers_, nullptr);

  if (!closed.empty()) {
    // The next call opens them again, which gives the driver a moment to finish.
    next_look_ = now;
    pause_ = kFirstPause;
  } else if (now >= next_look_) {
    look_for_ports();
    next_look_ = now + pause_ - std::chrono::milliseconds(100);
    pause_ = std::min<Clock::duration>(2 * pause_, kLongestPause);
  }
  return closed;
}

void Probers::close() {
  probers_.clear();
  problems_.clear();
  next_look_ = {};
  pause_ = kFirstPause;
}

void Probers::assign(std::vector<Assignment> assignments, double packets_per_second) {
  std::map<uint64_t, std::vector<verbs::ProbeTask>> tasks;
  for (Assignment& assignment : assignments) {
    tasks[assignment.prober].push_back(std::move(assignment.task));
  }
  flows_.clear();
  for (const auto& prober : probers_) {
    const uint64_t key = prober->endpoint().address.key;
    flows_[key] = tasks[key].size();
    prober->assign(std::move(tasks[key]), packets_per_second);
  }
}

size_t Probers::flows_of(size_t index) const {
  const auto known = flows_.find(probers_[index]->endpoint().address.key);
  return known == flows_.end() ? 0 : known->second;
}

}  // namespace graylink::service
