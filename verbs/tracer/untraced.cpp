#include "verbs/tracer/untraced.hpp"

#include "core/util/text.hpp"
#include "verbs/tracer/qp_facts.hpp"

namespace graylink::tracer {
namespace {

DriverRecord& report_untraced(AuditPass& pass, uint32_t pid, const DeviceView& device,
                              const char* object) {
  DriverRecord& record = pass.out.records.emplace_back(mismatch_record(pass.now, pid, device.name));
  record.object = object;
  record.application = kUnknownAppState;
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

bool has_app_view(const AuditPass& pass, uint32_t pid) {
  return std::ranges::any_of(pass.now.app_views | std::views::values, [&](const AppView& it) {
    return it.context.pid == pid && it.context.seen_opening != 0;
  });
}

void check_untraced_qp(AuditPass& pass, const DeviceView& device, uint32_t number,
                       const Resource& qp) {
  Difference& it = pass.memory.untraced[{device.index, number}];
  if (pass.now.changing.contains(qp.pid) && !it.is_reported) return;
  if (!pass.confirms(it, 0, kDumpsToDiffer)) return;
  const Object object{.number = number, .type = kQp, .port = static_cast<uint8_t>(qp.port)};
  const Explanation why = explain(facts_of_failure(pass, 0, object, device.name, nullptr));
  DriverRecord& record = report_untraced(pass, qp.pid, device, "QP");
  why.add_to(record);
  record.qpn = number;
  record.kernel = state_name(qp.state) + (has_failed(qp.state) ? "" : " on a port that is down");
  if (it.agreed_ns != 0) pass.say_when(it, nullptr, record);
}

void check_untraced(AuditPass& pass, const DeviceView& device) {
  const bool is_first = pass.memory.previous_ns == 0;
  for (const auto& [pid, holdings] :
       is_first ? holdings_by_process(device) : std::map<uint32_t, std::string>()) {
    if (has_app_view(pass, pid)) continue;
    DriverRecord& record = report_untraced(pass, pid, device, "context");
    record.event = DriverRecord::Event::state;
    record.kernel = holdings;
  }
  for (const auto& [number, qp] : device.qps) {
    if (pass.traced_qps.contains({device.index, number})) continue;
    const bool is_down = (qp.state == kRtr || qp.state == kRts) && device.ports.contains(qp.port) &&
                         !device.ports.at(qp.port).is_active;
    if (has_failed(qp.state) || is_down) {
      if (!pass.held.contains({device.name, number})) check_untraced_qp(pass, device, number, qp);
    } else if (is_first && !has_app_view(pass, qp.pid)) {
      DriverRecord& record = report_untraced(pass, qp.pid, device, "QP");
      record.event = DriverRecord::Event::state;
      record.qpn = number;
      record.kernel = state_name(qp.state);
    }
  }
}

void check_untraced_removal(AuditPass& pass, const DeviceView& before) {
  if (find_device(pass.now.kernel, &DeviceView::index, before.index) != nullptr) return;
  for (const auto& [pid, holdings] : holdings_by_process(before)) {
    const auto is_its = [pid = pid](const AppView& it) { return it.context.pid == pid; };
    if (std::ranges::none_of(pass.now.app_views | std::views::values, is_its)) {
      DriverRecord& record = report_untraced(pass, pid, before, "context");
      explain_device_removal().add_to(record);
      record.blame = Blame::unknown;  // it may have closed the device in time
      record.kernel = "removed";
      pass.say_when({.first_ns = pass.now.at_ns, .agreed_ns = pass.memory.previous_ns}, nullptr,
                    record);
    }
  }
}

}  // namespace

void audit_untraced(AuditPass& pass) {
  for (const DeviceView& device : pass.now.kernel) check_untraced(pass, device);
  for (const DeviceView& device : pass.memory.previous) check_untraced_removal(pass, device);
}

}  // namespace graylink::tracer
