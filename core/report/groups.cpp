#include "core/report/groups.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "core/topology/siblings.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Members = std::vector<Finding*>;

// "2.1% to 4.0%", or nothing if one of them lacks the figure.
std::string range_of(std::span<const Finding* const> members,
                     std::optional<double> Finding::* figure, std::string (*format)(double)) {
  const auto [least, most] = std::ranges::minmax(members, {}, figure);
  if (!(least->*figure)) return "";
  const std::string low = format((least->*figure).value_or(0));
  const std::string high = format((most->*figure).value_or(0));
  return low == high ? low : low + " to " + high;
}

std::string what_they_do(std::span<const Finding* const> members) {
  const Symptom symptom = members.front()->symptom;
  const std::string loss = range_of(members, &Finding::loss_rate, format_percent);
  const std::string delay = range_of(members, &Finding::added_delay_us, format_microseconds);
  if (symptom == Symptom::loss && !loss.empty()) return fmt::format("lose {} of packets", loss);
  if (symptom == Symptom::delay && !delay.empty()) return fmt::format("add {} of delay", delay);
  return fmt::format("have the symptom `{}`", name_of(symptom));
}

// Groups the findings of one symptom, by the narrowest thing that they share.
class Grouper {
 public:
  Grouper(const Router& router, Verdict& verdict, Members findings)
      : router_(router), verdict_(verdict), left_(std::move(findings)) {}

  void run() {
    by_sibling_switches();
    by_switch_of_link();
    const auto take_all = [&](std::string_view name, auto belongs) {
      const Members members = those(belongs);
      if (members.size() >= kMinGroup) take(std::string(name), members);
    };
    take_all("links between switches", [&](const Suspect& it) {
      return it.is_fabric_link() && router_.joins_switches(it.id);
    });
    take_all("links of NICs", [&](const Suspect& it) {
      return it.is_fabric_link() && !router_.joins_switches(it.id);
    });
    using enum Suspect::Kind;
    for (const auto& [kind, name] :
         {std::pair{network_switch, "switches"}, {nic, "NICs"}, {host, "hosts"}})
      take_all(name, [wanted = kind](const Suspect& it) { return it.kind == wanted; });
  }

 private:
  template <class Belongs>
  Members those(Belongs belongs) const {
    Members members;
    for (Finding* finding : left_) {
      if (finding->group.empty() && belongs(finding->suspect)) members.push_back(finding);
    }
    return members;
  }

  void take(const std::string& name, const Members& members) {
    const std::string group = fmt::format("{}: {}", name_of(members.front()->symptom), name);
    for (Finding* member : members) member->group = group;
    verdict_.groups.push_back({group, headline_of_group(name, members)});
  }

  const std::string& name(NodeId node) const { return verdict_.fabric->node(node).name; }

  void by_sibling_switches() {
    const auto is_switch = [](const Suspect& it) {
      return it.kind == Suspect::Kind::network_switch;
    };
    if (those(is_switch).size() < 2) return;
    for (const Siblings& set : sibling_switches(*verdict_.fabric, router_)) {
      const Members members = those([&](const Suspect& it) {
        return is_switch(it) && std::ranges::binary_search(set.switches, it.id);
      });
      if (members.size() < std::max<size_t>(2, set.switches.size())) continue;
      std::vector<std::string> below;
      below.reserve(set.below.size());
      for (const NodeId node : set.below) below.push_back(name(node));
      for (Finding* member : members) {
        member->evidence.emplace_back(
            "so does every switch beside it, so the fault may be in all of their links or in a "
            "setting that they share; under adaptive routing it may be in any one of them");
      }
      take("switches on every path between " + list_some(below, 2), members);
    }
  }

  // A switch is what links share if they are half of its links, or most of the findings.
  void by_switch_of_link() {
    std::map<NodeId, size_t> counts;
    const Members links = those(std::mem_fn(&Suspect::is_fabric_link));
    for (const Finding* finding : links) {
      ++counts[router_.head(finding->suspect.id)];
      ++counts[router_.tail(finding->suspect.id)];
    }
    std::vector<std::pair<NodeId, size_t>> ranked(counts.begin(), counts.end());
    std::ranges::stable_sort(ranked, std::greater(), &std::pair<NodeId, size_t>::second);
    for (const auto& [node, count] : ranked) {
      const size_t enough = std::max(
          kMinGroup, std::min(verdict_.fabric->links_from(node).size(), links.size() / 2 + 1));
      if (count < enough) continue;
      const Members members = those([&, at = node](const Suspect& it) {
        return it.is_fabric_link() && (router_.head(it.id) == at || router_.tail(it.id) == at);
      });
      if (members.size() >= enough) take("links of " + name(node), members);
    }
  }

  const Router& router_;
  Verdict& verdict_;
  Members left_;
};

}  // namespace

void group_findings(const Router& router, Verdict& verdict) {
  std::map<Symptom, Members> by_symptom;
  for (Finding& finding : verdict.findings) by_symptom[finding.symptom].push_back(&finding);
  for (auto& [symptom, members] : by_symptom) Grouper(router, verdict, std::move(members)).run();
}

std::string headline_of_group(std::string_view name, std::span<const Finding* const> members) {
  std::vector<std::string> labels;
  labels.reserve(members.size());
  for (const Finding* member : members) {
    const Suspect& suspect = member->suspect;
    labels.push_back(suspect.kind == Suspect::Kind::link ? suspect.label() : suspect.name);
  }
  const auto unsure = members.size() - std::ranges::count_if(members, &Finding::names_one_cable);
  return fmt::format(
      "{} {} {}: {}.{}", format_count(members.size()), name, what_they_do(members),
      list_some(labels, 4),
      unsure == 0 ? "" : fmt::format(" Alternatives remain for {} of them.", unsure));
}

}  // namespace graylink
