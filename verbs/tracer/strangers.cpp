#include "verbs/tracer/strangers.hpp"

#include "core/util/text.hpp"
#include "verbs/tracer/qp_facts.hpp"

namespace graylink::tracer {
namespace {

DriverRecord& report_stranger(Sweep& sweep, uint32_t pid, const DeviceView& device,
                              const char* object) {
  DriverRecord& record =
      sweep.out.records.emplace_back(mismatch_record(sweep.now, pid, device.name));
  record.object = object;
  record.application = kUnknownBelief;
  return record;
}

std::map<uint32_t, std::string> holdings_by_process(const DeviceView& device) {
  std::map<uint32_t, std::vector<std::string>> parts;
  for (const auto& [type, table] :
       {std::pair{kQp, &device.qps}, {kMr, &device.mrs}, {kCq, &device.cqs}, {kPd, &device.pds}}) {
    std::map<uint32_t, uint64_t> counts;
    for (const Resource& it : *table | std::views::values) ++counts[it.pid];
    for (const auto& [pid, count] : counts)
      parts[pid].push_back(count_of(count, object_name(type)));
  }
  std::map<uint32_t, std::string> holdings;
  for (const auto& [pid, list] : parts) holdings[pid] = list_some(list, list.size());
  return holdings;
}

bool has_beliefs(const Sweep& sweep, uint32_t pid) {
  return std::ranges::any_of(sweep.now.beliefs | std::views::values, [&](const Believed& it) {
    return it.context.pid == pid && it.context.seen_opening != 0;
  });
}

void check_stranger(Sweep& sweep, const DeviceView& device, uint32_t number, const Resource& qp) {
  Difference& it = sweep.memory.strangers[{device.index, number}];
  if (sweep.now.changing.contains(qp.pid) && !it.is_reported) return;
  if (!sweep.confirms(it, 0, kDumpsToDiffer)) return;
  const Object object{.number = number, .type = kQp, .port = static_cast<uint8_t>(qp.port)};
  const Explanation why = explain(facts_of_failure(sweep, 0, object, device.name, nullptr));
  DriverRecord& record = report_stranger(sweep, qp.pid, device, "QP");
  why.add_to(record);
  record.qpn = number;
  record.kernel = state_name(qp.state) + (has_failed(qp.state) ? "" : " on a port that is down");
  if (it.agreed_ns != 0) sweep.say_when(it, nullptr, record);
}

void check_strangers(Sweep& sweep, const DeviceView& device) {
  const bool is_first = sweep.memory.previous_ns == 0;
  for (const auto& [pid, holdings] :
       is_first ? holdings_by_process(device) : std::map<uint32_t, std::string>()) {
    if (has_beliefs(sweep, pid)) continue;
    DriverRecord& record = report_stranger(sweep, pid, device, "context");
    record.event = DriverRecord::Event::state;
    record.kernel = holdings;
  }
  for (const auto& [number, qp] : device.qps) {
    if (sweep.believed_qps.contains({device.index, number})) continue;
    const bool is_down = (qp.state == kRtr || qp.state == kRts) && device.ports.contains(qp.port) &&
                         !device.ports.at(qp.port).is_active;
    if (has_failed(qp.state) || is_down) {
      if (!sweep.held.contains({device.name, number})) check_stranger(sweep, device, number, qp);
    } else if (is_first && !has_beliefs(sweep, qp.pid)) {
      DriverRecord& record = report_stranger(sweep, qp.pid, device, "QP");
      record.event = DriverRecord::Event::state;
      record.qpn = number;
      record.kernel = state_name(qp.state);
    }
  }
}

void check_strangers_device(Sweep& sweep, const DeviceView& before) {
  if (find_device(sweep.now.kernel, &DeviceView::index, before.index) != nullptr) return;
  for (const auto& [pid, holdings] : holdings_by_process(before)) {
    const auto is_its = [pid = pid](const Believed& it) { return it.context.pid == pid; };
    if (std::ranges::none_of(sweep.now.beliefs | std::views::values, is_its)) {
      DriverRecord& record = report_stranger(sweep, pid, before, "context");
      explain_device_removal().add_to(record);
      record.blame = Blame::unknown;  // it may have closed the device in time
      record.kernel = "removed";
      sweep.say_when({.first_ns = sweep.now.at_ns, .agreed_ns = sweep.memory.previous_ns}, nullptr,
                     record);
    }
  }
}

}  // namespace

void audit_strangers(Sweep& sweep) {
  for (const DeviceView& device : sweep.now.kernel) check_strangers(sweep, device);
  for (const DeviceView& device : sweep.memory.previous) check_strangers_device(sweep, device);
}

}  // namespace graylink::tracer
