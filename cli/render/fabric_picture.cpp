#include "cli/render/fabric_picture.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

constexpr size_t kMaxRows = 8;
constexpr size_t kMaxColumns = 5;
constexpr size_t kMaxNicsInRow = 3;

// From best to worst.
enum class State { healthy, unobserved, maybe_slow, maybe_lossy, slow, lossy };

Span glyph(std::string_view arrow, State state) {
  constexpr std::array kWords{"ok", "--", "SLOW?", "LOSS?", "SLOW", "LOSS"};
  constexpr std::array kTones{Tone::good,    Tone::faint, Tone::warning,
                              Tone::warning, Tone::bad,   Tone::bad};
  const auto index = static_cast<size_t>(state);
  return {fmt::format("{}{}", arrow, kWords.at(index)), kTones.at(index)};
}

class Picture {
 public:
  explicit Picture(const Verdict& verdict)
      : fabric_(*verdict.fabric),
        links_(fabric_.link_count(), State::healthy),
        nodes_(fabric_.nodes().size(), State::healthy) {
    for (const LinkId link : verdict.unobserved) links_[link] = State::unobserved;
    for (const Finding& finding : verdict.findings) {
      const bool slow = family_of(finding.symptom) == Family::slow;
      const State maybe = slow ? State::maybe_slow : State::maybe_lossy;
      const State surely = slow ? State::slow : State::lossy;
      const bool is_of_cable = finding.cause == Cause::reduced_rate && finding.names_one_cable();
      const State state = finding.alternatives.empty() || is_of_cable ? surely : maybe;
      mark(finding.suspect, state);
      for (const Suspect& other : finding.alternatives) mark(other, state);
    }
    find_tiers();
  }

  void draw(Page& page) {
    // Cables within a tier, as in a pair or a mesh, are drawn from the lower id.
    std::map<size_t, std::vector<LinkId>, std::greater<>> layers;
    std::vector<LinkId> to_nics;
    for (LinkId link = 0; link < fabric_.link_count(); ++link) {
      const NodeId from = fabric_.from(link).node;
      const NodeId to = fabric_.to(link).node;
      if (std::pair(tier_[from], from) > std::pair(tier_[to], to)) continue;
      (fabric_.node(from).is_nic() ? to_nics : layers[tier_[from]]).push_back(link);
    }
    for (const auto& [tier, uplinks] : layers) {
      page.table(matrix(uplinks));
      page.blank_line();
    }
    page.table(nic_rows(to_nics));
    page.item("  ",
              fmt::format("↑ away from the hosts, ↓ towards them{}{}{}",
                          shown_[State::unobserved] ? ", -- unobserved" : "",
                          shown_[State::maybe_slow] || shown_[State::maybe_lossy]
                              ? ", ? one of several suspects"
                              : "",
                          cropped_ ? "; only the worst part is shown" : ""),
              Tone::faint);
  }

 private:
  void mark(const Suspect& suspect, State state) {
    if (suspect.kind == Suspect::Kind::host || suspect.id == Suspect::kOffFabric) return;
    State& held = (suspect.kind == Suspect::Kind::link ? links_ : nodes_)[suspect.id];
    held = std::max(held, state);
  }

  // A node's tier is its distance from the nearest NIC.
  void find_tiers() {
    tier_.assign(nodes_.size(), SIZE_MAX);
    std::vector<NodeId> queue;
    for (NodeId node = 0; node < nodes_.size(); ++node) {
      if (!fabric_.node(node).is_nic()) continue;
      tier_[node] = 0;
      queue.push_back(node);
    }
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const LinkId link : fabric_.links_from(queue[next])) {
        const NodeId neighbour = fabric_.to(link).node;
        if (tier_[neighbour] != SIZE_MAX) continue;
        tier_[neighbour] = tier_[queue[next]] + 1;
        queue.push_back(neighbour);
      }
    }
  }

  // The nodes at one end of these links, the worst `most` of them, in natural order.
  std::vector<NodeId> worst_ends(const std::vector<LinkId>& links, bool upper, size_t most) {
    std::map<NodeId, State> worst;
    for (const LinkId link : links) {
      State& state = worst[(upper ? fabric_.to(link) : fabric_.from(link)).node];
      state = std::max({state, links_[link], links_[reverse(link)], nodes_[fabric_.from(link).node],
                        nodes_[fabric_.to(link).node]});
    }
    std::vector<NodeId> ends;
    ends.reserve(worst.size());
    for (const auto& [node, state] : worst) ends.push_back(node);
    const auto name = [&](NodeId node) -> const std::string& { return fabric_.node(node).name; };
    std::ranges::sort(ends, natural_less, name);
    if (ends.size() > most) {
      std::ranges::stable_sort(ends, std::greater(), [&](NodeId node) { return worst[node]; });
      ends.resize(most);
      std::ranges::sort(ends, natural_less, name);
      cropped_ = true;
    }
    return ends;
  }

  Cell node_cell(NodeId node) {
    Cell cell{{fabric_.node(node).name}};
    if (nodes_[node] != State::healthy) cell.push_back(shown_glyph(" ", nodes_[node]));
    return cell;
  }

  // The worst state each way of the cables between two nodes.
  Cell cable_cell(NodeId lower, NodeId upper) {
    std::optional<State> up;
    State down = State::healthy;
    for (const LinkId link : fabric_.links_from(lower)) {
      if (fabric_.to(link).node != upper) continue;
      up = std::max(up.value_or(State::healthy), links_[link]);
      down = std::max(down, links_[reverse(link)]);
    }
    return up ? Cell{shown_glyph("↑", *up), {" "}, shown_glyph("↓", down)} : Cell{};
  }

  Span shown_glyph(std::string_view arrow, State state) {
    shown_[state] = true;
    return glyph(arrow, state);
  }

  std::vector<Row> matrix(std::vector<LinkId> uplinks) {
    const std::vector<NodeId> lowers = worst_ends(uplinks, false, kMaxRows);
    std::erase_if(uplinks, [&](LinkId link) {
      return std::ranges::count(lowers, fabric_.from(link).node) == 0;
    });
    const std::vector<NodeId> uppers = worst_ends(uplinks, true, kMaxColumns);
    std::vector<Row> rows{{Cell{}}};
    for (const NodeId upper : uppers) rows.front().push_back(node_cell(upper));
    for (const NodeId lower : lowers) {
      Row row{node_cell(lower)};
      for (const NodeId upper : uppers) row.push_back(cable_cell(lower, upper));
      if (std::ranges::count(row, 0U, &Cell::size) < std::ssize(uppers)) rows.push_back(row);
    }
    return rows;
  }

  std::vector<Row> nic_rows(const std::vector<LinkId>& uplinks) {
    std::vector<Row> rows;
    for (const NodeId edge : worst_ends(uplinks, true, kMaxRows)) {
      std::vector<LinkId> own = uplinks;
      std::erase_if(own, [&](LinkId link) { return fabric_.to(link).node != edge; });
      Row& row = rows.emplace_back(Row{node_cell(edge)});
      for (const NodeId nic : worst_ends(own, false, kMaxNicsInRow)) {
        Cell& cell = row.emplace_back(node_cell(nic));
        cell.push_back({" "});
        for (Span& span : cable_cell(nic, edge)) cell.push_back(std::move(span));
      }
    }
    return rows;
  }

  const Topology& fabric_;
  std::vector<State> links_;
  std::vector<State> nodes_;
  std::vector<size_t> tier_;
  std::map<State, bool> shown_;
  bool cropped_ = false;
};

}  // namespace

void draw_fabric(const Verdict& verdict, Page& page) {
  Picture(verdict).draw(page);
}

}  // namespace graylink::cli
