#include "verbs/tracer/joining.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace graylink::tracer {
namespace {

// The peer's own account tells more than these do.
int vagueness_of(const QpSide& side) {
  if (!side.failure) return 4;
  const DriverRecord& it = *side.failure;
  if (it.kind == "peer_gone" || it.kind == "qp_error") return 3;
  if (it.kind == "invalid_request") return 2;
  return it.needs_peer ? 1 : 0;
}

Account account_of(const std::array<const QpSide*, 2>& sides) {
  Account account{.sides = sides};
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const auto& [t, text] : sides.at(side)->steps) account.steps.push_back({t, side, text});
  }
  std::ranges::stable_sort(account.steps, {}, &Account::Step::t);

  const size_t clearer = vagueness_of(*sides[1]) < vagueness_of(*sides[0]) ? 1 : 0;
  const DriverRecord failure = sides.at(clearer)->failure.value_or(DriverRecord{});
  const QpSide& peer = *sides.at(1 - clearer);
  account.cause = failure.cause;
  account.next_step = failure.next_step;
  if (failure.kind != "peer_gone") return account;
  if (peer.end && peer.end->t < failure.parted.value_or(0)) {
    account.cause = fmt::format("QP {} got no answer, because its peer had gone: {} {}.",
                                sides.at(clearer)->qpn, peer.who, peer.end->text);
    account.next_step = "Find out why that end left first.";
  } else if (!peer.failure) {
    account.cause = fmt::format(
        "QP {} got no answer while its peer was alive, so the path dropped its packets, or the two "
        "were connected with addresses or PSNs that do not match.",
        sides.at(clearer)->qpn);
    account.next_step = "Run `graylink check` on the two hosts.";
  }
  return account;
}

}  // namespace

RecordedEnd::RecordedEnd(LineReader& lines) {
  std::map<std::tuple<uint32_t, std::string, uint32_t>, size_t> by_handle;
  std::map<std::tuple<uint32_t, std::string, uint32_t>, size_t> by_number;
  std::multimap<uint32_t, size_t> by_process;
  const auto on_call = [&](const RecordedCall& call) {
    if (call.qpn && call.handle) {
      by_handle[{call.pid, call.device, *call.handle}] = qps.size();
      by_number[{call.pid, call.device, *call.qpn}] = qps.size();
      by_process.emplace(call.pid, qps.size());
      qps.push_back({fmt::format("{} (pid {})", call.program, call.pid), call.pid, *call.qpn});
    }
    const auto known = by_handle.find({call.pid, call.device, call.handle.value_or(UINT32_MAX)});
    if (known == by_handle.end() || !call.verb.ends_with("_qp") || call.verb == "query_qp") return;
    QpSide& qp = qps[known->second];
    qp.steps.push_back({call.t, call.text()});
    if (call.peer_qpn)
      std::tie(qp.peer_qpn, qp.peer, qp.connected) = std::tuple(*call.peer_qpn, call.peer, call.t);
    if (call.verb == "destroy_qp" && call.error.empty()) qp.end = {call.t, "destroyed its QP"};
  };
  const auto on_event = [&](const DriverRecord& event) {
    const uint32_t pid = event.pid.value_or(0);
    const double t = event.parted.value_or(event.t.value_or(0));
    for (auto [it, end] = by_process.equal_range(pid); it != end && event.kind == "leak_at_exit";
         ++it) {
      QpSide& qp = qps[it->second];
      if (qp.end) continue;
      qp.end = {t, event.signal.empty() ? "exited" : "was killed by " + event.signal};
      qp.steps.push_back({t, "its process " + qp.end->text});
    }
    const auto known = by_number.find({pid, event.device, event.qpn.value_or(0)});
    if (known == by_number.end() || event.informational) return;
    QpSide& qp = qps[known->second];
    if (event.verb.empty()) qp.steps.push_back({t, event.what()});
    if (!qp.failure) qp.failure = event;
  };
  facts = read_recording(lines, on_call, on_event);
  for (QpSide& qp : qps) qp.who += facts.start.host.empty() ? "" : " on " + facts.start.host;
}

// Two QPs that name each other are a pair. Numbers come again, so the nearest in time is taken.
Joined join(const RecordedEnd& one, const RecordedEnd& other) {
  std::multimap<std::pair<uint32_t, uint32_t>, const QpSide*> unpaired;
  for (const QpSide& qp : other.qps) unpaired.insert({{qp.peer_qpn, qp.qpn}, &qp});
  Joined joined;
  for (const QpSide& qp : one.qps) {
    const auto [first, last] = unpaired.equal_range({qp.qpn, qp.peer_qpn});
    const auto peer = std::ranges::min_element(first, last, {}, [&](const auto& it) {
      return std::abs(it.second->connected - qp.connected);
    });
    if (peer == last) continue;
    ++joined.connections;
    if (qp.failure || peer->second->failure)
      joined.failed.push_back(account_of({&qp, peer->second}));
    unpaired.erase(peer);
  }
  std::ranges::stable_sort(joined.failed, {}, [](const Account& it) {
    const auto time_of = [](const QpSide* side) {
      return side->failure ? side->failure->parted.value_or(side->failure->t.value_or(0))
                           : HUGE_VAL;
    };
    return std::min(time_of(it.sides[0]), time_of(it.sides[1]));
  });
  return joined;
}

}  // namespace graylink::tracer
