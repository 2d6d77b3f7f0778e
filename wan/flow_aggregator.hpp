#pragma once

#include "core/util/random.hpp"
#include "wan/flow.hpp"
#include "wan/rows.hpp"
#include "wan/sites.hpp"

namespace graylink::wan {

// Turns one host's flows into the ledger's rows, slot by slot.
//
// Both ends of a connection may be recorded, and the end that opened it is the one that counts. So
// a recorder claims the addresses from which it sees connections opened, and the rows of an end
// that accepted yield to that claim. A service's sockets outrank both, by a claim on their port.
// Claims are made before sampling, so that yielding leaves the sample unbiased.
class FlowAggregator {
 public:
  FlowAggregator(const Sites& sites, std::string host, uint64_t seed)
      : sites_(sites), host_(std::move(host)), random_(seed) {}

  // `own` are the host's addresses, which place a socket whose own address is in no site.
  // `is_whole` is false for a slot that was recorded only in part.
  Batch close(int64_t t, const Flows& flows, const std::vector<Address>& own, bool is_whole = true);

 private:
  const Service* service_of(const Flow& flow) const;
  void note_claims(int64_t t, const Flow& flow, const std::vector<Address>& own);
  SitePair sites_of(const Flow& flow, const std::vector<Address>& own) const;
  std::vector<Claim> claims(int64_t t);
  std::vector<Partial> partials(int64_t t, const Flows& flows,
                                const std::vector<Address>& own) const;

  const Sites& sites_;
  std::string host_;
  Random random_;
  std::map<std::string, int64_t> seen_;  // addresses and ports, and the last slot of each
  std::optional<int64_t> previous_;
  bool previous_was_whole_ = true;
  std::set<std::string> claimed_before_;
};

}  // namespace graylink::wan
