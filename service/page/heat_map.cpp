#include <algorithm>

#include "service/page/snapshot.hpp"

// What the flows from each leaf to each other leaf saw.
namespace graylink::service {
namespace {

constexpr size_t kMaxBands = 32;
constexpr size_t kHottest = 4;
constexpr uint32_t kOutside = UINT32_MAX;

// The switches that NICs connect to, in drawing order. A NIC with no switch stands for itself.
std::vector<NodeId> leaves_of(const FabricLayout& layout) {
  std::vector<NodeId> leaves;
  for (const NodeId nic : layout.rows().front()) {
    if (leaves.empty() || leaves.back() != layout.leaf(nic)) leaves.push_back(layout.leaf(nic));
  }
  return leaves;
}

// The sources or the destinations: a range of the leaves, cut into equal bands.
class Axis {
 public:
  Axis(const PageSnapshot& snapshot, std::span<const NodeId> leaves, const Query& query,
       const std::string& name)
      : band_of_(snapshot.nodes.size(), kOutside) {
    if (const std::string_view first = query.text(name + "_first"); !first.empty()) {
      const auto begin = std::ranges::find(leaves, snapshot.node_named(first));
      const auto last =
          std::find(begin, leaves.end(), snapshot.node_named(query.text(name + "_last")));
      if (last == leaves.end())
        throw NotFound("The fabric has changed, and no longer has this group.");
      leaves = {begin, last + 1};
    }
    const size_t step = (leaves.size() + kMaxBands - 1) / kMaxBands;
    for (size_t start = 0; start < leaves.size(); start += step) {
      const auto band = leaves.subspan(start, std::min(step, leaves.size() - start));
      for (const NodeId leaf : band) band_of_[leaf] = static_cast<uint32_t>(bands_.size());
      bands_.push_back({{"first", snapshot.name(band.front())},
                        {"last", snapshot.name(band.back())},
                        {"count", band.size()}});
    }
    grouped_ = step > 1;
  }

  const Json& bands() const { return bands_; }
  uint32_t band_of(NodeId leaf) const { return band_of_[leaf]; }
  bool grouped() const { return grouped_; }

 private:
  std::vector<uint32_t> band_of_;
  Json bands_ = Json::array();
  bool grouped_ = false;
};

// Keeps the slowest flow's delay: one bad link of sixteen slows one flow in sixteen, which a mean
// would hide.
struct Cell {
  size_t flows = 0;
  double sent = 0;
  double lost = 0;
  size_t timed = 0;
  double rtt_sum_us = 0;
  double worst_delay_us = 0;

  void add_way_back(const FlowReading& flow) {
    ++flows;
    sent += flow.sent - (flow.lost - flow.lost_back);
    lost += flow.lost_back;
  }

  void add(const FlowReading& flow) {
    ++flows;
    sent += flow.sent;
    lost += flow.lost - flow.lost_back;
    if (flow.rtt_us <= 0) return;
    ++timed;
    rtt_sum_us += flow.rtt_us;
    worst_delay_us = std::max<double>(worst_delay_us, flow.delay_us);
  }

  double loss_rate() const { return sent > 0 ? lost / sent : 0; }

  // [flows, the slowest one's added delay, loss rate, mean round trip]
  Json json() const {
    if (flows == 0) return nullptr;
    return {flows, timed > 0 ? figure(worst_delay_us) : Json(),
            sent > 0 ? figure(loss_rate()) : Json(),
            timed > 0 ? figure(rtt_sum_us / static_cast<double>(timed)) : Json()};
  }
};

// The queries that open the slowest and the lossiest cells, so that a saved page includes them.
Json hottest_json(const std::vector<Cell>& cells, const Json& rows, const Json& columns) {
  Json hottest = Json::array();
  std::vector<size_t> order(cells.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  for (const bool loss : {false, true}) {
    std::ranges::stable_sort(order, std::greater(), [&](size_t cell) {
      return loss ? cells[cell].loss_rate() : cells[cell].worst_delay_us;
    });
    for (const size_t cell : std::span(order).first(std::min(order.size(), kHottest))) {
      const Json& row = rows[cell / columns.size()];
      const Json& column = columns[cell % columns.size()];
      hottest.push_back({{"heat",
                          {{"src_first", row["first"]},
                           {"src_last", row["last"]},
                           {"dst_first", column["first"]},
                           {"dst_last", column["last"]}}}});
    }
  }
  return hottest;
}

}  // namespace

Json heat_map(const PageSnapshot& snapshot, const Query& query) {
  const FabricLayout& layout = *snapshot.layout;
  const std::vector<NodeId> leaves = leaves_of(layout);
  const Axis rows(snapshot, leaves, query, "src");
  const Axis columns(snapshot, leaves, query, "dst");
  const size_t width = columns.bands().size();
  std::vector<Cell> cells(rows.bands().size() * width);
  const auto cell_of = [&](NodeId src, NodeId dst) {
    const uint32_t row = rows.band_of(layout.leaf(src));
    const uint32_t column = columns.band_of(layout.leaf(dst));
    return row == kOutside || column == kOutside ? nullptr : &cells[row * width + column];
  };
  for (const FlowReading& flow : snapshot.verdict().flow_readings) {
    if (layout.tier(flow.src) != 0 || layout.tier(flow.dst) != 0) continue;
    if (Cell* const cell = cell_of(flow.src, flow.dst)) cell->add(flow);
    if (Cell* const cell = flow.is_round_trip ? cell_of(flow.dst, flow.src) : nullptr)
      cell->add_way_back(flow);
  }
  Json values = Json::array();
  for (const Cell& cell : cells) values.push_back(cell.json());
  const bool grouped = rows.grouped() || columns.grouped();
  return {
      {"rows", rows.bands()},
      {"columns", columns.bands()},
      {"cells", std::move(values)},
      {"grouped", grouped},
      {"least_delay_us", figure(snapshot.verdict().least_delay_us)},
      {"hottest", grouped ? hottest_json(cells, rows.bands(), columns.bands()) : Json::array()}};
}

}  // namespace graylink::service
