#include "service/wan/circuits.hpp"

#include "counters/switch_list.hpp"

namespace graylink::wan {
namespace {

constexpr double kMinMeasured = 0.8;  // of a range, for a budget to trust the switch
constexpr double kBusy = 0.7;
constexpr double kMinFiller = 0.01;

std::span<const Link> route_of(const Layout& layout, const SitePair& pair) {
  const auto route = layout.routes.find(pair);
  return route == layout.routes.end() ? std::span<const Link>() : route->second;
}

// Leaves out the paths that a busy circuit further along could explain.
std::vector<CircuitRecord::Path> paths_over(const Link& link, const Layout& layout,
                                            std::span<const PathSample> samples, Loads& loads) {
  std::map<SitePair, CircuitRecord::Path> sums;
  for (const PathSample& sample : samples) {
    const std::span<const Link> route = route_of(layout, {sample.from_site, sample.to_site});
    const auto is_other_and_busy = [&](const Link& it) {
      return it != link && loads[it][0].utilisation().value_or(0) >= kBusy;
    };
    if (sample.segments == 0 || sample.src.empty() || sample.dst.empty() ||
        std::ranges::count(route, link) == 0 || std::ranges::any_of(route, is_other_and_busy)) {
      continue;
    }
    CircuitRecord::Path& path = sums.try_emplace({sample.src, sample.dst}, sample.src, sample.dst,
                                                 0, 0, 0, sample.least_rtt_us, route.size() > 1)
                                    .first->second;
    path.segments += sample.segments;
    path.resent += sample.resent;
    path.rtt_us += (sample.rtt_us - path.rtt_us) * static_cast<double>(sample.segments) /
                   static_cast<double>(path.segments);
    path.least_rtt_us = std::min(path.least_rtt_us, sample.least_rtt_us);
  }
  std::vector<CircuitRecord::Path> paths;
  paths.reserve(sums.size());
  for (auto& [ends, path] : sums) paths.push_back(std::move(path));
  std::ranges::sort(paths, std::greater(), &CircuitRecord::Path::segments);
  paths.resize(std::min(paths.size(), CircuitRecord::kMaxPaths));
  return paths;
}

// An owner's bytes may be spread over many files, so owners are ranked first. Each has the labels
// that all of its bytes share, and its largest file.
std::vector<CircuitRecord::Filler> owners_among(
    const std::vector<std::pair<double, Group>>& groups) {
  std::map<std::pair<std::string, std::string>, CircuitRecord::Filler> owners;
  std::set<Group> files;
  for (const auto& [share, it] : groups) {
    const CircuitRecord::Filler part{it[0], it[1], it[2], it[3], it[4], it[5]};
    CircuitRecord::Filler& owner =
        owners.try_emplace({part.user, part.workflow}, part).first->second;
    owner.share = std::min(1.0, owner.share + share);
    using Filler = CircuitRecord::Filler;
    for (const auto label : {&Filler::program, &Filler::via, &Filler::server}) {
      if (owner.*label != part.*label) (owner.*label).clear();
    }
    if (owner.file.empty()) owner.file = part.file;
    if (!part.file.empty() &&
        files.insert({part.user, part.workflow, part.server, part.file}).second)
      ++owner.files;
  }
  std::vector<CircuitRecord::Filler> largest;
  for (auto& [name, owner] : owners) {
    if (owner.share >= kMinFiller) largest.push_back(std::move(owner));
  }
  std::ranges::stable_sort(largest, std::greater(), &CircuitRecord::Filler::share);
  largest.resize(std::min(largest.size(), CircuitRecord::kMaxFillers));
  return largest;
}

}  // namespace

std::vector<Link> links_of(const Layout& layout) {
  std::vector<Link> links;
  for (const Circuit& circuit : layout.circuits) {
    links.push_back({circuit.name, circuit.a, circuit.b});
    links.push_back({circuit.name, circuit.b, circuit.a});
  }
  return links;
}

bool crosses(const Layout& layout, const SitePair& pair, const Link& link) {
  return std::ranges::count(route_of(layout, pair), link) > 0;
}

std::vector<std::pair<double, Group>> fillers_of(const Ledger& ledger, const Totals& totals,
                                                 const Link& link, const Load& load) {
  std::map<Group, double> sums;
  double all = 0;
  for (const auto& [key, amount] : totals) {
    const Group& group = key.second;
    if (!crosses(ledger.layout(), {group[0], group[1]}, link)) continue;
    sums[Group(group.begin() + 2, group.end())] += amount.bytes;
    all += amount.bytes;
  }
  const double explained =
      load.octets > 0 ? std::min(1.0, load.framed(ledger.circuit(link)) / load.octets) : 1;
  std::vector<std::pair<double, Group>> fillers;
  fillers.reserve(sums.size());
  for (const auto& [group, bytes] : sums) {
    fillers.emplace_back(std::min(1.0, explained * bytes / all), group);
  }
  std::ranges::sort(fillers, std::greater());
  return fillers;
}

std::vector<CircuitRecord> circuit_records(Ledger& ledger, Range range) {
  Loads loads = ledger.loads(range, 0);
  const std::vector<PathSample> samples = ledger.paths(range);
  const Totals totals = ledger.totals(
      {range, {"from_site", "to_site", "user", "program", "workflow", "via", "server", "file"}});
  std::vector<CircuitRecord> records;
  for (const Link& link : links_of(ledger.layout())) {
    const Load& load = loads[link][0];
    CircuitRecord record{.interval_s = static_cast<double>(range.until - range.since),
                         .circuit = link.circuit,
                         .from = link.from_site,
                         .to = link.to_site,
                         .utilisation = load.utilisation(),
                         .reverse_utilisation = loads[link.reversed()][0].utilisation()};
    record.paths = paths_over(link, ledger.layout(), samples, loads);
    record.fillers = owners_among(fillers_of(ledger, totals, link, load));
    if (record.utilisation || !record.paths.empty()) records.push_back(std::move(record));
  }
  return records;
}

std::vector<LinkState> link_states(Ledger& ledger, Range range) {
  Loads loads = ledger.loads(range, 0);
  const Totals totals = ledger.totals({range, {"from_site", "to_site", "user", "workflow"}});
  std::vector<LinkState> states;
  for (const Link& link : links_of(ledger.layout())) {
    const Load& load = loads[link][0];
    LinkState& state = states.emplace_back(LinkState{link});
    if (load.seconds >= kMinMeasured * static_cast<double>(range.until - range.since)) {
      state.utilisation = load.utilisation();
    }
    state.coverage = load.coverage(ledger.circuit(link)).value_or(0);
    for (const auto& [share, group] : fillers_of(ledger, totals, link, load)) {
      state.fillers.push_back({group[0], group[1], share});
    }
  }
  return states;
}

std::vector<PolledSwitch> read_switches(const Sites& sites) {
  std::vector<PolledSwitch> list;
  if (sites.switches.empty()) return list;
  for (const counters::SwitchEntry& entry : counters::read_switch_list(sites.switches))
    list.push_back({entry.name, entry.target, entry.port_names});
  return list;
}

}  // namespace graylink::wan
