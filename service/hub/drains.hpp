#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/findings/sighting.hpp"
#include "service/export/views.hpp"

namespace graylink::service {

bool justifies_drain(const Finding& finding, const HubView& view);

// The latest time since which the fault was seen by this host, the operator, or two others.
std::optional<double> last_confirmed(const std::string& host, std::vector<Sighting> sightings);

// Decides which hosts fail their prologs, and keeps the places that those take under the cap. Slurm
// leaves a node drained after its finding has closed, so a place outlasts the finding. Times are
// the hub's uptime, and any thread may call any method.
class Drains {
 public:
  // A failing prolog drains a node, so a finding must be surer than one that only tells a person.
  static constexpr double kMinConfidence = 0.99;
  static constexpr double kMinSeconds = 30;         // from a fault's first sighting to its latest
  static constexpr double kFreshSeconds = 30;       // since its latest
  static constexpr double kMemorySeconds = 86'400;  // for which a fault counts if it comes back

  // What is kept of a host across restarts.
  struct Host {
    double first_seen = 0;
    double last_seen = 0;
    std::optional<double> last_condemned;  // if it has a place
    std::string reason;
  };
  using State = std::map<std::string, Host>;

  // A host with a confident fault of its own or of its cables.
  struct Candidate {
    std::string host;
    std::string reason;
    std::string spared;  // why it is not condemned; empty if it is
    uint64_t finding = 0;
  };

  struct Place {
    std::string host;
    std::string reason;
    double seconds_left = 0;
  };

  // The default for `most` is a share of the hosts.
  Drains(State state, std::optional<size_t> most, double hold_s, double now);

  // `sightings` go with the first of the view's findings. The others are only remembered.
  std::vector<Candidate> update(const HubView& view,
                                const std::vector<std::vector<Sighting>>& sightings, double now);

  // Gives up a host's place and forgets its faults. Returns false if it has no place.
  bool free(const std::string& host, double now);

  // Renews the place of a host that the hub itself has drained.
  void keep(const std::string& host, double now);

  std::vector<Place> places(double now) const;

  // The state to store, and its revision, which rises when a place is taken or given up.
  std::pair<State, uint64_t> state() const;
  // A host is condemned only once its place is stored, so that no restart forgets a drain.
  void mark_stored(uint64_t revision);

 private:
  void forget_expired(double now);
  void note(const std::string& host, double seen);
  std::string decide(const Candidate& candidate, size_t most, double now);

  const std::optional<size_t> most_;
  const double hold_s_;
  const double started_;
  mutable std::mutex mutex_;
  State state_;
  std::map<std::string, uint64_t> taken_in_;  // the revision of each place that this process gave
  std::map<std::string, double> freed_at_;
  uint64_t revision_ = 0;
  uint64_t stored_revision_ = 0;
};

}  // namespace graylink::service
