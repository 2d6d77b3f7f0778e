#include "service/page/snapshot.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "core/util/text.hpp"

namespace graylink::service {

void Query::set(const std::string& name, const std::string& value) {
  if (!value.empty()) values_[name] = value;
}

std::string_view Query::text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::string_view() : found->second;
}

size_t Query::number(const std::string& name, size_t otherwise) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return otherwise;
  const std::string& digits = found->second;
  const char* end = digits.data() + digits.size();
  uint32_t value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (stop != end || error != std::errc()) {
    throw Error("{}: {} is not a whole number; give one up to {}", name, quote(digits), UINT32_MAX);
  }
  return value;
}

std::string Query::key(std::string_view route) const {
  std::string key(route);
  for (const auto& [name, value] : values_) key += fmt::format("\t{}={}", name, value);
  return key;
}

PageSnapshot::PageSnapshot(std::shared_ptr<const HubView> shown,
                           std::shared_ptr<const FabricLayout> rows,
                           std::vector<LinkSums> link_sums, LinkHistory link_history)
    : view(std::move(shown)),
      layout(std::move(rows)),
      sums(std::move(link_sums)),
      history(std::move(link_history)),
      links(link_states(verdict())),
      nodes(fabric().nodes().size(), LinkState::healthy) {
  const std::vector<Finding>& findings = verdict().findings;
  for (const Finding& finding : findings) {
    by_harm.push_back(by_harm.size());
    if (!finding.suspect.is_fabric_link() || !finding.names_one_cable()) continue;
    for (const LinkId link : finding.suspect_links()) {
      links[link] = LinkState::faulty;
      blamed[link] = &finding;
    }
  }
  std::ranges::stable_sort(by_harm, {}, [&](size_t i) {
    return std::pair(silence_of(*view, findings[i]) != nullptr, -harm_of(findings[i]));
  });
  std::map<std::string_view, LinkState> hosts;
  each_suspect(verdict(), [&](const Suspect& suspect, LinkState state, const Finding&) {
    if (suspect.kind != Suspect::Kind::host && !suspect.is_fabric_node()) return;
    LinkState& held = suspect.kind == Suspect::Kind::host ? hosts[suspect.name] : nodes[suspect.id];
    held = std::max(held, state);
  });
  for (const NodeId nic : layout->rows().front()) {
    const auto host = hosts.find(fabric().node(nic).host);
    if (host != hosts.end()) nodes[nic] = std::max(nodes[nic], host->second);
  }
}

std::string PageSnapshot::name(NodeId node) const {
  return printable(fabric().node(node).name);
}

NodeId PageSnapshot::node_named(std::string_view name) const {
  if (const std::optional<NodeId> node = layout->find(name)) return *node;
  throw NotFound("The fabric has no switch or NIC named {}.", quote(name));
}

std::vector<LinkId> PageSnapshot::links_between(NodeId from, NodeId to) const {
  std::vector<LinkId> found;
  for (const LinkId link : fabric().links_from(from)) {
    if (fabric().to(link).node == to) found.push_back(link);
  }
  return found;
}

Json PageSnapshot::link_query(LinkId link) const {
  const NodeId from = fabric().from(link).node;
  const NodeId to = fabric().to(link).node;
  Json query = {{"from", name(from)}, {"to", name(to)}};
  const std::vector<LinkId> parallel = links_between(from, to);
  const auto index = std::ranges::find(parallel, link) - parallel.begin();
  if (index > 0) query["cable"] = std::to_string(index);
  return query;
}

Json PageSnapshot::scope_query(NodeId first, NodeId last) const {
  Json query = {{"first", name(first)}};
  if (last != first) query["last"] = name(last);
  return query;
}

Json PageSnapshot::cable(LinkId link) const {
  const bool is_at_suspect =
      is_suspect(std::max(nodes[fabric().from(link).node], nodes[fabric().to(link).node]));
  const auto direction = [&](LinkId way) -> Json {
    // A faulty link's row has its finding's figure, and not that of the last few seconds.
    const Finding none;
    const Finding& finding = blamed.contains(way) ? *blamed.at(way) : none;
    const bool is_affected = is_at_suspect && links[way] == LinkState::healthy;
    return {{"port", printable(port_label(fabric().from(way)))},
            {"state", is_affected ? "affected" : name_of(links[way])},
            {"delay_us",
             figure(finding.added_delay_us ? finding.added_delay_us : sums[way].delay_us())},
            {"loss_rate", figure(finding.loss_rate ? finding.loss_rate : sums[way].loss_rate())}};
  };
  return {{"link", link_query(link)}, {"out", direction(link)}, {"back", direction(reverse(link))}};
}

std::string key_of(const Finding& finding) {
  if (finding.id != 0) return std::to_string(finding.id);
  const Suspect& suspect = finding.suspect;
  return printable(fmt::format("{}-{}-{}{}", name_of(finding.symptom), name_of(suspect.kind),
                               suspect.id, suspect.name));
}

uint64_t number_of(const Verdict& verdict, size_t index) {
  return verdict.findings[index].id != 0 ? verdict.findings[index].id : index + 1;
}

Json figure(std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return nullptr;
  return std::strtod(fmt::format("{:.4g}", *value).c_str(), nullptr);
}

Json ask(const PageSnapshot& snapshot, std::string_view route, const Query& query) {
  using Route = std::pair<std::string_view, Json (*)(const PageSnapshot&, const Query&)>;
  constexpr std::array<Route, 8> kRoutes{{{"overview", overview},
                                          {"fabric", fabric_scene},
                                          {"heat", heat_map},
                                          {"link", link_history},
                                          {"unobserved", unobserved_links},
                                          {"agents", agent_list},
                                          {"names", name_list},
                                          {"search", search}}};
  for (const auto& [name, answer] : kRoutes) {
    if (name == route) return answer(snapshot, query);
  }
  throw NotFound("The page has no route {}.", quote(route));
}

}  // namespace graylink::service
