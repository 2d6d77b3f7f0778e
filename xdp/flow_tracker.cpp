#include "xdp/flow_tracker.hpp"

#include <algorithm>
#include <bit>

#include <absl/container/flat_hash_map.h>

#include "xdp/request_timer.hpp"
#include "xdp/shared/tracker.h"

namespace graylink::xdp {

struct Table {
  struct Entry : Flow {
    RequestTimer timer;
  };

  size_t max_flows = 0;
  std::vector<std::unique_ptr<Entry>> entries;  // by id, less one
  absl::flat_hash_map<FlowKey, Entry*, FlowKeyHash> by_key;
  std::vector<Hint> hints;  // as many as a power of two
};

Flow* flow_by_id(Table* table, uint32_t id) {
  return id == 0 || id > table->entries.size() ? nullptr : table->entries[id - 1].get();
}

Flow* current_flow_by_id(Table* table, uint32_t id) {
  return flow_by_id(table, id);
}

Flow* find_or_add_flow(Table* table, const FlowKey* key) {
  const auto known = table->by_key.find(*key);
  if (known != table->by_key.end()) return known->second;
  if (table->entries.size() == table->max_flows) return nullptr;
  Table::Entry* entry = table->entries.emplace_back(std::make_unique<Table::Entry>()).get();
  entry->key = *key;
  entry->id = static_cast<uint32_t>(table->entries.size());
  table->by_key.emplace(*key, entry);
  return entry;
}

Hint* hint_at(Table* table, uint32_t index) {
  return &table->hints[index & (table->hints.size() - 1)];
}

namespace {

RequestTimer& timer_of(Flow* flow) {
  return static_cast<Table::Entry*>(flow)->timer;
}

}  // namespace

FlowTracker::FlowTracker(size_t max_flows) : table_(std::make_unique<Table>()) {
  table_->max_flows = max_flows;
  table_->hints.resize(std::min<size_t>(std::bit_ceil(16 * max_flows), kHints));
}

FlowTracker::~FlowTracker() = default;

void FlowTracker::add(const Frame& frame) {
  const Packet packet = parse_frame(frame);
  count_frame(&frames_, &packet);
  earliest_ns_ = std::min(earliest_ns_, frame.time_ns);
  latest_ns_ = std::max(latest_ns_, frame.time_ns);
  if (!belongs_to_a_flow(&packet)) return;
  if (frame.link_type != kEthernetLink && is_outgoing(frame)) note_own_address(packet.key.src);
  track(packet, frame.time_ns);
}

void FlowTracker::track(const Packet& packet, int64_t now) {
  Flow* flow = find_or_add_flow(table_.get(), &packet.key);
  if (flow == nullptr) {
    ++frames_.untracked;
    return;
  }
  RequestTimer& timer = timer_of(flow);
  const PacketTime at = timer.packet_time(now);
  Step step = kUnsequenced;
  if (packet.traits & kRequest) {
    step = follow_request(table_.get(), flow, &packet, &at);
    if (step == kResend || step == kFirstRequest) timer.abandon();
    if ((step == kNewRequest || step == kFirstRequest) && packet.transport != kUc) {
      timer.sent(packet, flow->requests, now);
    }
  } else if (packet.traits & kReply) {
    Flow* requester = nullptr;
    step = follow_reply(table_.get(), flow, &packet, &at, &requester);
    if (requester != nullptr && step == kNewReply) timer_of(requester).answered(packet, now);
    if (requester != nullptr && step == kNewNak) timer_of(requester).abandon();
  } else {
    step = follow_other(table_.get(), flow, &packet);
  }
  count_packet(flow, &packet, step);
}

void FlowTracker::note_own_address(const Address& address) {
  constexpr size_t kMax = 64;
  if (own_addresses_.size() < kMax && std::ranges::count(own_addresses_, address) == 0) {
    own_addresses_.push_back(address);
  }
}

Traffic FlowTracker::traffic(std::string source) const {
  Traffic traffic{.source = std::move(source), .frames = frames_, .own_addresses = own_addresses_};
  if (earliest_ns_ <= latest_ns_) {
    traffic.start = static_cast<double>(earliest_ns_) / 1e9;
    traffic.duration_s = static_cast<double>(latest_ns_ - earliest_ns_) / 1e9;
  }
  traffic.flows.reserve(table_->entries.size());
  for (const auto& entry : table_->entries) {
    if (entry->counts.packets == 0) continue;  // connected, and never used
    traffic.flows.push_back(
        summarise(*entry, flow_by_id(table_.get(), entry->peer), entry->timer.timing()));
  }
  return traffic;
}

}  // namespace graylink::xdp
