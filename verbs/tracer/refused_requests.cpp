#include "verbs/tracer/refused_requests.hpp"

#include <ranges>

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include "verbs/tracer/audit_pass.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

// The syndromes of an AETH.
constexpr uint32_t kInvalidRequestNak = 0x61;
constexpr uint32_t kAccessNak = 0x62;
constexpr uint32_t kOperationNak = 0x63;

struct Operation {
  const char* name = "access";
  uint32_t needs = 0;  // of ibv_access_flags, at the responder
};

Operation operation_of(uint32_t opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return {"RDMA write", IBV_ACCESS_REMOTE_WRITE};
    case IBV_WR_RDMA_READ:
      return {"RDMA read", IBV_ACCESS_REMOTE_READ};
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return {"atomic operation", IBV_ACCESS_REMOTE_ATOMIC};
    default:
      return {"send"};
  }
}

// One QP's view of a request's memory.
struct Check {
  Access access;
  Operation operation;
  bool is_remote = true;
  const AppView* owner = nullptr;  // of the memory, if it is on this host
  const Object* qp = nullptr;      // and its QP
};

Explanation check_region(const Check& check, uint64_t failed_ns) {
  const auto& [address, length, key] = check.access;
  const std::string request =
      fmt::format("The {} of {} at {:#x} with {} {:#x}", check.operation.name, format_bytes(length),
                  address, check.is_remote ? "rkey" : "lkey", key);
  const auto because = [&](const std::string& why, const char* next_step) {
    return Explanation{check.is_remote ? "remote_access" : "local_access", Blame::application,
                       request + why, next_step};
  };
  if (check.owner == nullptr) {
    Explanation vague = because(
        " was refused. The key is wrong or stale, the bytes lie outside its MR, or the MR does not "
        "allow this.",
        "Record both ends with `graylink trace --record`, and give them to `graylink trace "
        "--join`.");
    vague.needs_peer = true;
    return vague;
  }
  const auto objects = check.owner->objects | std::views::values;
  const auto region = std::ranges::find_if(objects, [&](const Object& it) {
    return it.type == kMr && (check.is_remote ? it.rkey : it.number) == check.access.key;
  });
  if (region == objects.end()) {
    return because(" names no MR that the tracer knows. The key is wrong, or its MR is long gone.",
                   "Check where the key comes from, its byte order, and that lkey and rkey are not "
                   "swapped.");
  }
  const Object& mr = *region;
  if (mr.ended_by != 0 && mr.changed_ns < failed_ns) {
    Explanation stale =
        because(fmt::format(" came after process {} had deregistered that MR.", mr.ended_by),
                "Deregister a region only after every request and peer has stopped using its key.");
    if (check.is_remote) stale.kind = "stale_rkey";
    return stale;
  }
  const char* const check_bounds = "Check the request's address and length against the MR's.";
  const bool is_known = mr.length != 0;
  const uint64_t start = (mr.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : mr.address;
  if (is_known && (address < start || address - start + length > mr.length)) {
    return because(
        fmt::format(" {} its MR, which has {} at {:#x}.",
                    address < start ? fmt::format("begins {} before", format_bytes(start - address))
                                    : fmt::format("ends {} past", format_bytes(address - start +
                                                                               length - mr.length)),
                    format_bytes(mr.length), start),
        check_bounds);
  }
  if (is_known && (check.operation.needs & ~mr.access) != 0) {
    return because(fmt::format(" needs {}, and its MR has only {}.",
                               access_names(check.operation.needs), access_names(mr.access)),
                   "Add that flag where the region is registered.");
  }
  if (mr.pd != check.qp->pd)
    return because(" names an MR of another PD than the QP's.", "Register it in the QP's PD.");
  return because(is_known ? fmt::format(" was refused, though it lies within its MR. That has the "
                                        "flags {}, or a later piece of the request is at fault.",
                                        access_names(mr.access))
                          : " lies outside its MR, or the MR does not allow it.",
                 check_bounds);
}

Explanation receive_too_small(const Notice& sent, const Notice* refused) {
  return {"receive_too_small", Blame::application,
          fmt::format("A send of {} was longer than the receive buffer that it met{}.",
                      format_bytes(sent.remote.length),
                      refused != nullptr ? ", of " + format_bytes(refused->receive_bytes) : ""),
          "Post receives as long as the longest message. They are used in the order of posting."};
}

// Linux 6.1 takes a receive that is too small for a bad one. Either notice may be unknown.
Explanation bad_receive(const Notice* sent, const Notice* refused) {
  const bool knows_both = sent != nullptr && refused != nullptr;
  if (knows_both && sent->remote.length > refused->receive_bytes)
    return receive_too_small(*sent, refused);
  return {"local_access", Blame::application,
          fmt::format("The receiver could not write {} to its receive buffer{}. That {}has a wrong "
                      "lkey, lies outside its MR, or lacks IBV_ACCESS_LOCAL_WRITE.",
                      sent != nullptr ? format_bytes(sent->remote.length) : "a message",
                      refused != nullptr ? " of " + format_bytes(refused->receive_bytes) : "",
                      knows_both ? "" : "is too small, "),
          "Check the pieces that the receiver gives to ibv_post_recv."};
}

// Any of the three may be unknown.
Explanation invalid_request(const Notice* sent, const Notice* refused, const Object* responder) {
  const Operation operation = sent != nullptr ? operation_of(sent->opcode) : Operation{};
  if (sent != nullptr && operation.needs == 0) return receive_too_small(*sent, refused);
  if (responder != nullptr && (operation.needs & ~responder->access) != 0) {
    return {"invalid_request", Blame::application,
            fmt::format("An {} needs {} in the qp_access_flags of QP {}, which has only {}.",
                        operation.name, access_names(operation.needs), responder->number,
                        access_names(responder->access)),
            "Add that flag where the responding QP goes to INIT."};
  }
  return {"invalid_request", Blame::application,
          fmt::format("The responder could not take a request. {}ts qp_access_flags lack the "
                      "operation, an atomic one is not aligned to 8 bytes, or more reads came than "
                      "its max_dest_rd_atomic.",
                      sent == nullptr ? "A send was longer than its receive buffer, i" : "I"),
          "Read the status of the first completion that failed at each end."};
}

Explanation unknown_access(const QpFacts& facts) {
  return {
      "remote_access", Blame::application,
      "A remote access was refused. Its rkey is wrong or stale, it lay outside the MR, or the MR "
      "does not allow it." +
          last_deregistration(facts),
      "Compare the peer's request with the MR's key, bounds and flags."};
}

}  // namespace

std::string last_deregistration(const QpFacts& facts) {
  const Object* last = nullptr;
  for (const AppView* app : {facts.own, facts.peers}) {
    if (app == nullptr) continue;
    for (const Object& it : app->objects | std::views::values) {
      if (it.type == kMr && it.ended_by != 0 && it.changed_ns < facts.failed_by_ns &&
          it.changed_ns + kMemory > facts.failed_by_ns &&
          (last == nullptr || it.changed_ns > last->changed_ns))
        last = &it;
    }
  }
  if (last == nullptr) return "";
  return fmt::format(" Process {} deregistered the MR with rkey {:#x} ({}) {}.", last->ended_by,
                     last->rkey, format_bytes(last->length),
                     last->changed_ns < facts.failed_after_ns ? "before" : "at about that time");
}

std::optional<Explanation> explain_refusal(const Notice& notice, const QpFacts& facts) {
  const Object* const own_qp = facts.own != nullptr ? &facts.qp : nullptr;
  if (notice.hook == kQpEventHook) {
    if (notice.event == IBV_EVENT_QP_ACCESS_ERR) return unknown_access(facts);
    if (notice.event == IBV_EVENT_QP_REQ_ERR) return invalid_request(nullptr, nullptr, own_qp);
    return std::nullopt;
  }
  const Notice* const peers = facts.peers_notice ? &*facts.peers_notice : nullptr;
  const Object* const peer = facts.peer ? &*facts.peer : nullptr;
  const Operation sent = operation_of(notice.opcode);
  if (notice.status == IBV_WC_REM_ACCESS_ERR)
    return check_region({notice.remote, sent, true, facts.peers, peer}, notice.at_ns);
  if (notice.status == IBV_WC_REM_INV_REQ_ERR) return invalid_request(&notice, peers, peer);
  // Linux 6.12 gives the second for bytes outside the MR.
  if (notice.status == IBV_WC_LOC_PROT_ERR || notice.status == IBV_WC_LOC_QP_OP_ERR) {
    const bool writes = notice.opcode == IBV_WR_RDMA_READ;
    const Operation local{sent.name, writes ? uint32_t{IBV_ACCESS_LOCAL_WRITE} : 0};
    return check_region({notice.local, local, false, facts.own, own_qp}, notice.at_ns);
  }
  if (notice.nak == kAccessNak) {
    const Operation asked = peers != nullptr ? operation_of(peers->opcode) : Operation{};
    return check_region({notice.asked, asked, true, facts.own, own_qp}, notice.at_ns);
  }
  if (notice.nak == kInvalidRequestNak) return invalid_request(peers, &notice, own_qp);
  if (notice.status == IBV_WC_REM_OP_ERR) return bad_receive(&notice, peers);
  if (notice.nak == kOperationNak) return bad_receive(peers, &notice);
  return std::nullopt;
}

}  // namespace graylink::tracer
