#include "verbs/tracer/qp_causes.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include "verbs/tracer/names.hpp"
#include "verbs/tracer/refused_requests.hpp"

namespace graylink::tracer {
namespace {

Explanation link_down() {
  return {"link_down", Blame::network, "The NIC's port is down, or went down under the QP.",
          "Check the cable and the switch port, and whether someone took the interface down. "
          "Connect the QP again once the port is up."};
}

Explanation stale_gid(uint32_t index, const std::string& was) {
  return {"stale_gid", Blame::configuration,
          fmt::format("The QP sends from GID index {}{}, which has been removed.", index,
                      was.empty() ? "" : " (" + was + ")"),
          "Find what took the address off the interface: DHCP, NetworkManager or a CNI plugin. "
          "Then connect again, with the index that the address has now."};
}

Explanation receiver_not_ready() {
  return {"receiver_not_ready", Blame::application,
          "The peer had posted no receive, and the sender ran out of retries.",
          "Post receives before the peer may send, or set rnr_retry to 7, which retries for ever."};
}

Explanation peer_gone(const QpFacts& facts) {
  const std::string address = peer_name(facts.qp);
  const std::string peer =
      address.empty() ? "" : fmt::format(" (QP {} at {})", facts.qp.peer_qpn, address);
  if (facts.peer_ended_by && facts.peer && facts.peers != nullptr) {
    const uint32_t signal = facts.peers->context.signal;
    std::string end = signal == 0 ? "exited" : "was killed by " + signal_name(signal);
    if (facts.peer->ended_by != 0) end = "destroyed that QP";
    return {"peer_gone", Blame::application,
            fmt::format("The peer{} did not answer, because process {} {}.", peer,
                        *facts.peer_ended_by, end),
            "Find out why the peer left first: this failure only follows from that."};
  }
  return {
      "peer_gone", Blame::unknown,
      fmt::format("The peer{} stopped answering, and the QP ran out of retries. Its process has "
                  "gone, or the path drops everything.",
                  peer),
      "See whether the peer's process ended first. If it did not, run `graylink check` on the "
      "two hosts."};
}

Explanation unexplained(std::string cause, Blame blame) {
  return {kUnexplained, blame, std::move(cause),
          "Read the status of the first completion that failed; the later ones are only flushes. "
          "The QP must be reset and connected again."};
}

std::optional<Explanation> by_notice(const Notice& notice, const QpFacts& facts) {
  if (auto refusal = explain_refusal(notice, facts)) return refusal;
  if (notice.hook == kQpEventHook)
    return unexplained("The NIC reported a fatal error of this QP.", Blame::unknown);
  if (notice.status == IBV_WC_RNR_RETRY_EXC_ERR) return receiver_not_ready();
  if (notice.status == IBV_WC_RETRY_EXC_ERR) return peer_gone(facts);
  if (notice.status == IBV_WC_SUCCESS || notice.status == IBV_WC_WR_FLUSH_ERR) return std::nullopt;
  return unexplained(fmt::format("A request failed with status {}, {}.", notice.status,
                                 ibv_wc_status_str(static_cast<ibv_wc_status>(notice.status))),
                     Blame::application);
}

}  // namespace

Explanation explain_cq_overrun() {
  return {"cq_overrun", Blame::application,
          "More completions arrived than the CQ holds, and some are lost.",
          "Make the CQ as large as all the queues that feed it, or poll it sooner."};
}

Explanation explain_device_removal() {
  return {"device_removed", Blame::driver,
          "The device was removed while the process had it open: its driver was unloaded or "
          "reset, or the NIC fell off the bus.",
          "End the process, for which the removal may be waiting. The kernel log tells who "
          "removed the device; drain a host before reloading its driver."};
}

Explanation explain_device_failure() {
  return {"device_fatal", Blame::driver,
          "The driver reported a fatal error of the NIC, which ends all that was open on it.",
          kReportTheDriver};
}

// From the widest cause to the narrowest, and then from what was seen to what is inferred.
Explanation explain(const QpFacts& facts) {
  if (facts.device_failed) return explain_device_failure();
  if (facts.port_is_down) return link_down();
  if (facts.empty_gid) return stale_gid(*facts.empty_gid, facts.gid_was);
  if (facts.cq_overran) return explain_cq_overrun();
  if (facts.notice) {
    if (auto told = by_notice(*facts.notice, facts)) return *told;
  }
  if (facts.peer_ended_by) return peer_gone(facts);
  if (facts.peer_failed) {
    return unexplained(
        "Both ends failed, as when one refuses a request: for a wrong or stale rkey, for bytes "
        "outside "
        "the MR, for a missing access flag, or for a receive buffer that is too small." +
            last_deregistration(facts),
        Blame::application);
  }
  if (facts.port_was_refused && !facts.port_timed_out) return receiver_not_ready();
  if (facts.port_timed_out && !facts.port_was_refused) return peer_gone(facts);
  return unexplained(
      "The kernel has given the QP up, and no hook saw why. The peer may have gone "
      "or had no receive, or one end may have refused a request's key, bounds or length.",
      Blame::unknown);
}

}  // namespace graylink::tracer
