// Operators find a slow part by running a benchmark on many pairs or groups. A part is suspect if
// only slow runs use it.
#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "core/util/text.hpp"
#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {
namespace {

// Of the best run that is comparable. One between the two neither blames nor clears.
constexpr double kSlowShare = 0.8;
constexpr double kFastShare = 0.9;
constexpr double kSlowByChance = 0.2;
constexpr double kSurestPart = 0.98;
constexpr size_t kMaxTiedParts = 8;
constexpr size_t kMaxSlowParts = 32;

// From the narrowest.
struct Part {
  enum class Kind { nic, host, uplinks };

  Kind kind = Kind::nic;
  std::string name;  // of the switch, for its uplinks
  std::string host;

  auto operator<=>(const Part& other) const {
    return std::tie(kind, name) <=> std::tie(other.kind, other.name);
  }
  bool operator==(const Part& other) const { return std::is_eq(*this <=> other); }
};

std::string rate_text(const Run& run, double gbps) {
  return run.is_collective ? fmt::format("{:.4g} GB/s", gbps / 8)
                           : fmt::format("{:.4g} Gb/s", gbps);
}

class RunComparison {
 public:
  RunComparison(const Account& account, const Topology& fabric)
      : account_(account), fabric_(fabric) {
    for (const Run& run : account.runs) {
      for (const Run::End& end : run.ends) {
        if (!end.host.empty() && !end.device.empty() && !end.address.empty())
          ends_[end.address] = end;
      }
    }
    for (NodeId node = 0; node < fabric.nodes().size(); ++node) {
      if (fabric.node(node).is_nic()) nics_[name_key(fabric.node(node).host)].push_back(node);
    }
  }

  SlowRuns compare(std::optional<double> expected_gbps) {
    sort_runs(expected_gbps);
    SlowRuns result;
    while (result.findings.size() < kMaxSlowParts) {
      std::optional<Finding> finding = take_part();
      if (!finding) break;
      result.findings.push_back(*std::move(finding));
    }
    result.summary = summary(expected_gbps);
    return result;
  }

 private:
  struct Slow {
    const Run* run = nullptr;
    double normal_gbps = 0;
  };

  // More hosts are never rightly faster, but one host alone does not use the network.
  void sort_runs(std::optional<double> expected_gbps) {
    std::map<std::string, std::map<size_t, double>> best;  // by test and hosts
    for (const Run& run : account_.runs) {
      double& most = best[run.test][run.ends.size()];
      most = std::max(most, run.gbps);
    }
    for (const Run& run : account_.runs) {
      double normal = 0;
      for (const auto& [hosts, gbps] : best[run.test]) {
        if (hosts == run.ends.size() || (hosts > run.ends.size() && run.ends.size() > 1))
          normal = std::max(normal, gbps);
      }
      normal = expected_gbps.value_or(normal);
      const bool has_like =
          expected_gbps || normal > run.gbps ||
          run.gbps >=
              kFastShare * best[run.test].lower_bound(std::min<size_t>(2, run.ends.size()))->second;
      const std::set<Part> parts = parts_of(run);
      if (run.gbps < kSlowShare * normal) {
        slow_.try_emplace(parts, Slow{&run, normal});
        ++slow_runs_;
      } else if (run.gbps >= kFastShare * normal && has_like && run.ends.size() > 1) {
        cleared_.insert(parts.begin(), parts.end());
      }
    }
  }

  // A collective uses all of a host's NICs.
  std::vector<NodeId> nics_of(const Run& run, const Run::End& end) const {
    if (run.is_collective) {
      const auto own = nics_.find(name_key(end.host));
      return own == nics_.end() ? std::vector<NodeId>() : own->second;
    }
    const auto nic = fabric_.match({end.host, end.device, end.address});
    return nic ? std::vector{*nic} : std::vector<NodeId>();
  }

  std::set<Part> parts_of(const Run& run) const {
    std::set<Part> parts;
    std::map<std::string, size_t> leaves;  // and how many of the ends are on each
    for (Run::End end : run.ends) {
      if (const auto known = ends_.find(end.address); known != ends_.end()) end = known->second;
      std::string nic =
          end.host.empty() || end.device.empty() ? end.address : end.host + '/' + end.device;
      for (const NodeId node : nics_of(run, end)) {
        end.host = fabric_.node(node).host;
        nic = fabric_.node(node).name;
        for (const LinkId link : fabric_.links_from(node))
          ++leaves[fabric_.node(fabric_.to(link).node).name];
      }
      if (!run.is_collective && !nic.empty()) parts.insert({Part::Kind::nic, nic, end.host});
      if (!end.host.empty()) parts.insert({Part::Kind::host, end.host, end.host});
    }
    for (const auto& [leaf, ends] : leaves) {
      if (ends < run.ends.size()) parts.insert({Part::Kind::uplinks, leaf});
    }
    return parts;
  }

  std::vector<Suspect> suspects_for(const Part& part) const {
    if (part.kind == Part::Kind::host) return {Suspect::of_host(part.name)};
    const auto node = fabric_.find(part.name);
    if (!node) return {{.kind = Suspect::Kind::nic, .id = Suspect::kOffFabric, .name = part.name}};
    std::vector<LinkId> uplinks;
    for (const LinkId link : fabric_.links_from(*node)) {
      if (part.kind == Part::Kind::uplinks && !fabric_.node(fabric_.to(link).node).is_nic())
        uplinks.push_back(link);
    }
    if (uplinks.size() != 1) return {Suspect::of_node(fabric_, *node)};
    return {Suspect::of_link(fabric_, uplinks[0]), Suspect::of_link(fabric_, reverse(uplinks[0]))};
  }

  // The parts that the most slow runs share. Of a NIC and its host, the NIC is the narrower.
  std::vector<Part> likeliest(size_t& runs) const {
    std::map<Part, size_t> counts;
    for (const auto& [parts, slow] : slow_) {
      for (const Part& part : parts) {
        if (!cleared_.contains(part)) runs = std::max(runs, ++counts[part]);
      }
    }
    std::vector<Part> tied;
    for (const auto& [part, count] : counts) {
      const bool is_wider =
          part.kind == Part::Kind::host && std::ranges::count(tied, part.name, &Part::host) == 1;
      if (count == runs && !is_wider) tied.push_back(part);
    }
    return tied;
  }

  std::optional<Finding> take_part() {
    size_t runs = 0;
    std::vector<Part> tied = likeliest(runs);
    if (tied.empty() || cleared_.empty()) return std::nullopt;
    const Part first = tied.front();
    // Parts that are in other slow runs are faults of their own.
    std::erase_if(tied, [&](const Part& part) {
      return std::ranges::any_of(slow_, [&](const auto& it) {
        return it.first.contains(first) != it.first.contains(part);
      });
    });
    if (tied.size() > kMaxTiedParts) return std::nullopt;
    std::vector<Suspect> suspects;
    for (const Part& part : tied)
      std::ranges::move(suspects_for(part), std::back_inserter(suspects));
    Finding finding =
        finding_on(std::move(suspects), Symptom::bandwidth,
                   std::min(kSurestPart, 1 - std::pow(kSlowByChance, static_cast<double>(runs))));
    std::vector<std::string> results;
    std::erase_if(slow_, [&](const auto& it) {
      if (!it.first.contains(first)) return false;
      const auto& [run, normal_gbps] = it.second;
      results.push_back(fmt::format("{} of {} ({})", rate_text(*run, run->gbps),
                                    rate_text(*run, normal_gbps), run->source));
      finding.rate_gbps = run->gbps;
      finding.expected_gbps = normal_gbps;
      return true;
    });
    finding.evidence = {
        fmt::format("{} is in {} and in no fast one: {}",
                    first.kind == Part::Kind::uplinks ? "traffic that leaves " + first.name : "it",
                    count_of(runs, "slow run"), list_some(results, 4))};
    finding.next_steps = {
        finding.names_one_cable()
            ? "Run `graylink check --load` on it and two other hosts, to tell its cable from its "
              "PCIe link."
            : "Run the benchmark again with each of these suspects beside a host that was fast."};
    return finding;
  }

  std::string summary(std::optional<double> expected_gbps) const {
    const auto [least, most] = std::ranges::minmax_element(account_.runs, {}, &Run::gbps);
    const std::string_view figure = least->is_collective ? "a bus bandwidth of " : "";
    const std::string rates =
        account_.runs.size() == 1
            ? fmt::format("{} gave {}{}", least->test, figure, rate_text(*least, least->gbps))
            : fmt::format("{} gave {}{} to {}", count_of(account_.runs.size(), "run"), figure,
                          rate_text(*least, least->gbps), rate_text(*most, most->gbps));
    if (slow_runs_ > 0)
      return fmt::format("{}; {} slow, and no part can be singled out", rates,
                         slow_runs_ == 1 ? "one is" : format_count(slow_runs_) + " are");
    if (expected_gbps) return rates + ", which is what was expected";
    return rates + (account_.runs.size() == 1 ? ", and there is nothing to compare that with"
                                              : ", and none is slow beside its like");
  }

  const Account& account_;
  const Topology& fabric_;
  std::map<std::string, Run::End> ends_;             // by address
  std::map<std::string, std::vector<NodeId>> nics_;  // by host
  std::map<std::set<Part>, Slow> slow_;              // both ends of a pair report the same run
  size_t slow_runs_ = 0;
  std::set<Part> cleared_;
};

}  // namespace

SlowRuns compare_runs(const Account& account, const Topology& fabric,
                      std::optional<double> expected_gbps) {
  return account.runs.empty() ? SlowRuns() : RunComparison(account, fabric).compare(expected_gbps);
}

}  // namespace graylink::postmortem
