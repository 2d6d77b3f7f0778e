#include "wan/flow_aggregator.hpp"

#include <utility>

#include <fmt/core.h>

#include "wan/sampling.hpp"

namespace graylink::wan {
namespace {

constexpr size_t kMaxFiles = 256;
constexpr size_t kMaxPathsPerPair = 8;
constexpr int64_t kSlotsClaimed = 10;  // after the last byte, since the two ends' clocks differ

std::string endpoint(const Address& address, uint16_t port) {
  return fmt::format("{} {}", address.text(), port);
}

bool is_endpoint(std::string_view subject) {
  return subject.find(' ') != std::string_view::npos;
}

bool crosses(const SitePair& sites) {
  return !sites.first.empty() && !sites.second.empty() && sites.first != sites.second;
}

int64_t claim_id(int64_t t, std::string_view subject) {
  return id_of(fmt::format("{} {}", t, subject));
}

std::set<std::string_view> top_files(const Flows& flows) {
  std::map<std::string_view, uint64_t> bytes;
  for (const auto& [flow, counts] : flows) bytes[flow.file] += counts.sent + counts.received;
  std::vector<std::pair<uint64_t, std::string_view>> ranked;
  ranked.reserve(bytes.size());
  for (const auto& [file, sum] : bytes) ranked.emplace_back(sum, file);
  std::ranges::sort(ranked, std::greater());
  ranked.resize(std::min(ranked.size(), kMaxFiles));
  std::set<std::string_view> top{""};
  for (const auto& [sum, file] : ranked) top.insert(file);
  return top;
}

// Sums the rows that differ only in their bytes.
class UsageSums {
 public:
  void add(const Usage& row) {
    if (row.bytes == 0) return;
    const auto [held, is_new] =
        rows_.try_emplace({row.labels, row.peer, row.port, row.outbound, row.yields_to}, row);
    if (!is_new) held->second.bytes += row.bytes;
  }

  void add_both_ways(Usage row, const FlowCounts& counts) {
    row.outbound = 1;
    row.bytes = static_cast<int64_t>(counts.sent);
    add(row);
    std::swap(row.labels.from_site, row.labels.to_site);
    row.outbound = 0;
    row.bytes = static_cast<int64_t>(counts.received);
    add(row);
  }

  std::vector<Usage> sampled(size_t most, Random& random) && {
    std::vector<Usage> rows;
    rows.reserve(rows_.size());
    for (auto& [key, row] : rows_) rows.push_back(std::move(row));
    sample(rows, std::max<size_t>(most, 2), random);
    return rows;
  }

 private:
  std::map<std::tuple<Labels, std::string, int64_t, int64_t, int64_t>, Usage> rows_;
};

class Paths {
 public:
  void add(const SitePair& sites, const Flow& flow, const FlowCounts& counts) {
    Sums& sums = sums_[sites][{flow.local, flow.remote}];
    (flow.kind == Flow::Kind::resent ? sums.resent : sums.sent) += counts;
  }

  // The busiest between each two sites.
  std::vector<PathSample> samples(int64_t t) const {
    std::vector<PathSample> all;
    for (const auto& [sites, paths] : sums_) {
      std::vector<PathSample> some;
      for (const auto& [ends, sums] : paths) {
        const FlowCounts& sent = sums.sent;
        if (sent.segments <= 0) continue;
        const double segment_bytes = static_cast<double>(sent.sent) / sent.segments;
        some.push_back({t, sites.first, sites.second, ends.first.text(), ends.second.text(),
                        std::llround(std::ceil(sent.segments)),
                        std::llround(static_cast<double>(sums.resent.sent) / segment_bytes),
                        sent.rtt_us_by_segments / sent.segments, sent.least_rtt_us});
      }
      std::ranges::sort(some, std::greater(), &PathSample::segments);
      some.resize(std::min(some.size(), kMaxPathsPerPair));
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }

 private:
  struct Sums {
    FlowCounts sent;
    FlowCounts resent;
  };

  std::map<SitePair, std::map<std::pair<Address, Address>, Sums>> sums_;
};

Usage usage_of(int64_t t, const Flow& flow, const SitePair& sites, const std::string& host) {
  constexpr std::array kVia{"tcp", "udp", "nfs"};
  Usage row{.t = t, .peer = flow.remote.text(), .port = flow.port};
  row.labels = {flow.user,   flow.program, flow.workflow,
                sites.first, sites.second, kVia.at(static_cast<size_t>(flow.kind)),
                host,        flow.server,  flow.mount,
                flow.file};
  if (flow.kind != Flow::Kind::nfs) {
    row.yields_to = claim_id(t, flow.passive ? row.peer : endpoint(flow.remote, flow.port));
  }
  if (row.labels.server.empty()) row.labels.server = flow.passive ? flow.local.text() : row.peer;
  return row;
}

}  // namespace

const Service* FlowAggregator::service_of(const Flow& flow) const {
  const auto found = std::ranges::find_if(sites_.services, [&](const Service& it) {
    return it.programs.contains(flow.program) || it.ports.contains(flow.port);
  });
  return found == sites_.services.end() || flow.kind == Flow::Kind::nfs ? nullptr : &*found;
}

// The far end may know a container by its host's address.
void FlowAggregator::note_claims(int64_t t, const Flow& flow, const std::vector<Address>& own) {
  const auto note = [&](const Address& address) {
    if (sites_.site_of(address).empty()) return;
    seen_[flow.passive ? endpoint(address, flow.port) : address.text()] = t;
  };
  note(flow.local);
  if (std::ranges::count(own, flow.local) == 0) std::ranges::for_each(own, note);
}

// A new claim also reaches back a slot, in which the far end may already have sent.
std::vector<Claim> FlowAggregator::claims(int64_t t) {
  const int64_t oldest = t - kSlotsClaimed * sites_.layout.slot_s;
  std::erase_if(seen_, [&](const auto& it) { return it.second < oldest; });
  std::vector<Claim> all;
  const std::set<std::string> before = std::exchange(claimed_before_, {});
  for (const auto& [subject, last] : seen_) {
    all.push_back({t, claim_id(t, subject)});
    if (previous_ && !before.contains(subject) && (previous_was_whole_ || is_endpoint(subject))) {
      all.push_back({*previous_, claim_id(*previous_, subject)});
    }
    claimed_before_.insert(subject);
  }
  previous_ = t;
  return all;
}

std::vector<Partial> FlowAggregator::partials(int64_t t, const Flows& flows,
                                              const std::vector<Address>& own) const {
  std::map<SitePair, uint64_t> opened{{SitePair(), 0}};  // a claim with no bytes is partial too
  std::set<std::string> accepted_from;
  for (const auto& [flow, counts] : flows) {
    const SitePair sites = sites_of(flow, own);
    // The far end counts NFS at its socket, so it is compared with this end's socket.
    if (!crosses(sites) || flow.kind == Flow::Kind::resent || flow.kind == Flow::Kind::nfs)
      continue;
    if (flow.passive) {
      accepted_from.insert(flow.remote.text());
    } else {
      opened[sites] += counts.sent;
      opened[{sites.second, sites.first}] += counts.received;
    }
  }
  std::vector<Partial> all;
  for (const auto& [subject, last] : seen_) {
    // A host that is in two sites has seen both ends for the same part of the slot.
    if (is_endpoint(subject) || accepted_from.contains(subject)) continue;
    for (const auto& [sites, bytes] : opened) {
      all.push_back(
          {t, claim_id(t, subject), sites.first, sites.second, static_cast<int64_t>(bytes)});
    }
  }
  return all;
}

SitePair FlowAggregator::sites_of(const Flow& flow, const std::vector<Address>& own) const {
  SitePair sites{sites_.site_of(flow.local), sites_.site_of(flow.remote)};
  for (const Address& address : own) {
    if (sites.first.empty()) sites.first = sites_.site_of(address);
  }
  return sites;
}

Batch FlowAggregator::close(int64_t t, const Flows& flows, const std::vector<Address>& own,
                            bool is_whole) {
  const std::set<std::string_view> files = top_files(flows);
  UsageSums usage;
  UsageSums pending;
  UsageSums nearby;
  Paths paths;
  for (const auto& [flow, counts] : flows) {
    const SitePair sites = sites_of(flow, own);
    if (crosses(sites) && (flow.kind == Flow::Kind::tcp || flow.kind == Flow::Kind::resent)) {
      paths.add(sites, flow, counts);
    }
    // The NFS hooks count these bytes when their request ends, which may be slots later.
    if (flow.superseded && crosses(sites)) note_claims(t, flow, own);
    if (flow.kind == Flow::Kind::resent || flow.superseded) continue;
    Usage row = usage_of(t, flow, sites, host_);
    if (!files.contains(flow.file)) row.labels.file = kOther;
    if (!crosses(sites)) {
      row.yields_to = 0;
      nearby.add_both_ways(std::move(row), counts);
      continue;
    }
    const Service* service = service_of(flow);
    // Only a log would show what a service moved in the rest of the slot.
    const bool is_plain = service == nullptr || (!is_whole && flow.passive && service->log.empty());
    if (!flow.passive || !is_plain) note_claims(t, flow, own);
    if (service != nullptr) {
      row.labels.user = kOwnerPending;
      row.labels.workflow.clear();
      row.labels.via = service->name;
      if (flow.passive && !is_plain) row.yields_to = 0;
    }
    (is_plain ? usage : pending).add_both_ways(std::move(row), counts);
  }

  Batch batch{.t = t, .slot_s = sites_.layout.slot_s};
  batch.id = id_of(std::to_string(random_.next()));
  batch.usage = std::move(usage).sampled(sites_.most_rows, random_);
  batch.pending = std::move(pending).sampled(sites_.most_rows, random_);
  batch.nearby = std::move(nearby).sampled(sites_.most_rows / 20, random_);
  batch.claims = claims(t);
  if (!is_whole) batch.partials = partials(t, flows, own);
  previous_was_whole_ = is_whole;
  batch.paths = paths.samples(t);
  return batch;
}

}  // namespace graylink::wan
