#include "core/inference/delay_model.hpp"

#include <cmath>
#include <map>
#include <tuple>

#include "core/statistics.hpp"

namespace graylink::inference {
namespace {

constexpr double kQuantile = 0.1;
// Software stamps only ever err late, and by much more, so the very fastest are the truest.
constexpr double kSoftwareQuantile = 0.01;
constexpr size_t kLeastPeers = 3;
constexpr double kOddFlow = 0.01;
constexpr double kOddlyFast = 0.01;  // as a share of those
constexpr double kWrongPath = 5e-3;
constexpr double kHeaderBytes = 66;  // Ethernet to ICRC, around a UD payload over IPv4

// These three are fractions of the normal round trip. Healthy links differ by their cables' length,
// and with software stamps also by the CPUs at their ends.
constexpr double kLeastScale = 0.02;
constexpr double kLeastFault = 0.1;
constexpr double kLeastSoftwareFault = 0.5;

constexpr double kFaultOverScale = 2;
constexpr double kFaultJitter = 0.1;  // a fault's own delay varies by this fraction
constexpr double kResolutionUs = 1e-3;

// Student's t with four degrees of freedom.
double student(double deviation, double variance) {
  const double base = 1 + deviation * deviation / (4 * variance);
  return 0.375 / (base * base * std::sqrt(base * variance));
}

// Flows are peers if a healthy fabric would give them the same round trip.
auto peer_key(const FlowTable& table, const Flow& flow) {
  const size_t links = length(table.routes[flow.forward]) + length(table.routes[flow.back]);
  const auto quarter_octave = std::lround(4 * std::log2(flow.size + 1.0));
  return std::tuple(flow.kind, links, quarter_octave, flow.tclass, flow.tally.software_clock);
}

}  // namespace

DelayModel::DelayModel(const FlowTable& table) : largest_size_(table.largest_size()) {
  std::map<decltype(peer_key(table, {})), std::vector<uint32_t>> groups;
  for (uint32_t id = 0; id < table.flows.size(); ++id) {
    if (!table.flows[id].tally.rtt.empty()) groups[peer_key(table, table.flows[id])].push_back(id);
  }
  for (const auto& [key, flows] : groups) {
    if (flows.size() >= kLeastPeers) add_peers(table, flows);
  }
}

void DelayModel::add_peers(const FlowTable& table, const std::vector<uint32_t>& flows) {
  Peers peers{.software_clock = table.flows[flows.front()].tally.software_clock};
  const double low = peers.software_clock ? kSoftwareQuantile : kQuantile;
  std::vector<double> jitters;
  std::vector<double> responders;
  for (const uint32_t id : flows) {
    const Flow& flow = table.flows[id];
    const std::vector<double> rtt = flow.tally.rtt.sorted();
    const double weight =
        flow.size == 0 ? 1 : (flow.size + kHeaderBytes) / (largest_size_ + kHeaderBytes);
    peers.trials.push_back(static_cast<uint32_t>(trials_.size()));
    trials_.push_back({.flow = id, .sent = rtt.size(), .size_weight = weight});
    terms_.push_back({.peers = static_cast<uint32_t>(peers_.size()), .time = quantile(rtt, low)});
    jitters.push_back(quantile(rtt, std::min(low + 0.3, 15 * low)) - terms_.back().time);
    responders.push_back(quantile(flow.tally.responder.sorted(), kQuantile));
  }

  const double usual_jitter = median(jitters);
  const double usual_responder = median(responders);
  for (size_t i = 0; i < flows.size(); ++i) {
    const uint32_t trial = peers.trials[i];
    const double sampling =
        std::max(jitters[i], usual_jitter) / std::sqrt(static_cast<double>(trials_[trial].sent));
    // A responder that is slow where it can be timed may be as slow where it cannot.
    terms_[trial].noise = std::hypot(sampling, 2 * std::max(0.0, responders[i] - usual_responder));
  }
  peers_.push_back(std::move(peers));
}

double DelayModel::fit(size_t trial, double effect) const {
  const Terms& terms = terms_[trial];
  const double scale = peers_[terms.peers].scale;
  const double jitter = kFaultJitter * effect;
  return student(excess(trial) - effect,
                 scale * scale + terms.noise * terms.noise + jitter * jitter);
}

// An outlier is slower than its path by an amount of any order of magnitude, and is rarely faster.
double DelayModel::oddness(size_t trial, double effect) const {
  const double residual = excess(trial) - effect;
  const double density = 0.1 / (std::abs(residual) + 4 * peers_[terms_[trial].peers].scale);
  return kOddFlow * density * (residual > 0 ? 1 : kOddlyFast);
}

double DelayModel::log_likelihood(size_t trial, double effect) const {
  const double unaffected = terms_[trial].unaffected;
  if (effect == 0) return std::log(unaffected);
  return std::log((1 - kWrongPath) * (fit(trial, effect) + oddness(trial, effect)) +
                  kWrongPath * unaffected);
}

double DelayModel::excess(size_t trial) const {
  return terms_[trial].time - normal_us(trial);
}

bool DelayModel::is_odd(size_t trial, double effect) const {
  return excess(trial) - effect > floor_ && oddness(trial, effect) > fit(trial, effect);
}

std::optional<double> DelayModel::typical_us() const {
  std::vector<double> normals;
  normals.reserve(trials_.size());
  for (size_t i = 0; i < trials_.size(); ++i) normals.push_back(normal_us(i));
  return normals.empty() ? std::nullopt : std::optional(median(normals));
}

void DelayModel::centre_on(Peers& peers, std::span<const double> sorted) {
  peers.normal = quantile(sorted, 0.5);
  std::vector<double> deviations;
  for (const double time : sorted) deviations.push_back(std::abs(time - peers.normal));
  const double small_sample = 1 + 2 / static_cast<double>(sorted.size());
  peers.scale = std::max({1.4826 * small_sample * median(deviations),
                          kLeastScale * std::abs(peers.normal), kResolutionUs});
}

void DelayModel::start(Start start) {
  for (Peers& peers : peers_) {
    std::vector<double> times;
    times.reserve(peers.trials.size());
    for (const uint32_t trial : peers.trials) times.push_back(terms_[trial].time);
    std::ranges::sort(times);
    // The fastest cluster: grow it from the fastest fifth for as long as it takes in more.
    size_t members =
        start == Start::most_are_healthy ? times.size() : std::max(kLeastPeers, times.size() / 5);
    for (size_t before = 0; members > before;) {
      centre_on(peers, std::span(times).first(members));
      const double reach = peers.normal + 2.5 * peers.scale;
      before = std::exchange(members, std::ranges::upper_bound(times, reach) - times.begin());
    }
  }
  refresh();
}

bool DelayModel::calibrate(std::span<const double> effects) {
  bool changed = false;
  for (Peers& peers : peers_) {
    std::vector<double> healthy;
    for (const uint32_t trial : peers.trials) {
      if (effects[trial] == 0) healthy.push_back(terms_[trial].time);
    }
    // With too few flows clear of the faults, what the faults leave over has to serve.
    if (healthy.size() < kLeastPeers) {
      for (const uint32_t trial : peers.trials) {
        if (effects[trial] > 0) healthy.push_back(terms_[trial].time - effects[trial]);
      }
    }
    std::ranges::sort(healthy);
    const double normal = peers.normal;
    const double scale = peers.scale;
    centre_on(peers, healthy);
    changed = changed || std::abs(peers.normal - normal) > peers.scale / 2 ||
              std::abs(std::log(peers.scale / scale)) > 0.3;
  }
  refresh();
  return changed;
}

void DelayModel::refresh() {
  std::vector<double> floors;
  for (size_t i = 0; i < trials_.size(); ++i) {
    const Peers& peers = peers_[terms_[i].peers];
    terms_[i].unaffected = fit(i, 0) + oddness(i, 0);
    const double least = peers.software_clock ? kLeastSoftwareFault : kLeastFault;
    floors.push_back(std::max(least * std::abs(peers.normal), kFaultOverScale * peers.scale));
  }
  floor_ = median(floors);
}

}  // namespace graylink::inference
