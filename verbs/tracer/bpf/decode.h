// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads a call from the caller's own memory. That is a stable interface, and it is exactly what
// the application said and was told.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <stddef.h>

#include "verbs/tracer/bpf/maps.h"

enum {
  kVerbsIoctl = 0xC0181B01,
  kDriverIds = 0x1000,
  // Of ibv_qp_attr_mask.
  kStateBit = 1 << 0,
  kAccessBit = 1 << 3,
  kPortBit = 1 << 5,
  kPathBit = 1 << 7,
  kPeerBit = 1 << 20,
};

struct IoctlHeader {
  uint16_t length;
  uint16_t object;
  uint16_t method;
  uint16_t attribute_count;
  uint64_t unused[2];
};

#define FETCH(value, address) bpf_probe_read_user(&(value), sizeof(value), (const void*)(address))
#define FETCH_FIELD(value, address, type, field) \
  FETCH(value, (address) + offsetof(struct type, field))

// Fills thread->values. A wrapped request of a few bytes is inline in its attribute, so its value
// is the attribute's address.
VERIFIED_ONCE gather_attributes(struct Thread* thread) {
  if (thread == NULL) return 0;
  const uint64_t first = thread->argument + sizeof(struct IoctlHeader);
  uint64_t total = thread->attribute_count;
  barrier_var(total);
  if (total > kMaxAttributes) total = kMaxAttributes;
  barrier_var(total);
  __builtin_memset(thread->values, 0, sizeof thread->values);
  if (bpf_probe_read_user(thread->attributes, total * sizeof(struct Attribute), (void*)first))
    return 0;
  for (uint64_t i = 0; i < total; i++) {
    const struct Attribute* attribute = &thread->attributes[i];
    uint64_t id = attribute->id;
    barrier_var(id);
    if (id >= kAttributeIds) continue;
    const bool is_inline =
        id == UVERBS_ATTR_CORE_IN && !thread->is_method && attribute->length <= sizeof(uint64_t);
    thread->values[id] = is_inline
                             ? first + i * sizeof *attribute + offsetof(struct Attribute, data)
                             : attribute->data;
  }
  return 0;
}

INLINE uint32_t verb_of_method(uint32_t object, uint32_t method) {
#define METHOD(object, method) (UVERBS_OBJECT_##object << 16 | UVERBS_METHOD_##method)
  if ((object | method) & kDriverIds) return kDriverMethod;
  // clang-format off
  switch (object << 16 | method) {
    case METHOD(DEVICE, INFO_HANDLES): return kInfoHandles;
    case METHOD(DEVICE, QUERY_PORT): return kQueryPort;
    case METHOD(DEVICE, GET_CONTEXT): return kGetContext;
    case METHOD(DEVICE, QUERY_CONTEXT): return kQueryContext;
    case METHOD(DEVICE, QUERY_GID_TABLE): return kQueryGidTable;
    case METHOD(DEVICE, QUERY_GID_ENTRY): return kQueryGid;
    case METHOD(PD, PD_DESTROY): return kDeallocPd;
    case METHOD(CQ, CQ_CREATE): return kCreateCq;
    case METHOD(CQ, CQ_DESTROY): return kDestroyCq;
    case METHOD(QP, QP_CREATE): return kCreateQp;
    case METHOD(QP, QP_DESTROY): return kDestroyQp;
    case METHOD(SRQ, SRQ_CREATE): return kCreateSrq;
    case METHOD(SRQ, SRQ_DESTROY): return kDestroySrq;
    case METHOD(AH, AH_DESTROY): return kDestroyAh;
    case METHOD(MR, DM_MR_REG): return kRegDmMr;
    case METHOD(MR, MR_DESTROY): return kDeregMr;
    case METHOD(MR, ADVISE_MR): return kAdviseMr;
    case METHOD(MR, QUERY_MR): return kQueryMr;
    case METHOD(MR, REG_DMABUF_MR): return kRegDmabufMr;
    case METHOD(MW, MW_DESTROY): return kDeallocMw;
    case METHOD(FLOW, FLOW_DESTROY): return kDestroyFlow;
    case METHOD(XRCD, XRCD_DESTROY): return kCloseXrcd;
    case METHOD(RWQ_IND_TBL, RWQ_IND_TBL_DESTROY): return kDestroyRwqTable;
    case METHOD(WQ, WQ_CREATE): return kCreateWq;
    case METHOD(WQ, WQ_DESTROY): return kDestroyWq;
    case METHOD(DM, DM_ALLOC): return kAllocDm;
    case METHOD(DM, DM_FREE): return kFreeDm;
    case METHOD(ASYNC_EVENT, ASYNC_EVENT_ALLOC): return kAllocAsyncEvent;
    default: return kOtherVerb;
  }
    // clang-format on
#undef METHOD
}

INLINE uint32_t verb_of_command(struct Thread* thread, uint32_t command) {
  const uint32_t number = command & ~IB_USER_VERBS_CMD_FLAG_EXTENDED;
  thread->is_extended = number != command;
  return number < kFirstCmVerb ? number : kOtherVerb;
}

INLINE uint32_t verb_of_ioctl(struct Thread* thread) {
  struct {
    struct IoctlHeader header;
    struct Attribute first;
  } start;
  // A header with no attribute may end a page.
  if (FETCH(start, thread->argument) && FETCH(start.header, thread->argument)) return kOtherVerb;
  thread->attribute_count = start.header.attribute_count;
  thread->is_method = start.header.object != UVERBS_OBJECT_DEVICE ||
                      start.header.method != UVERBS_METHOD_INVOKE_WRITE;
  if (thread->is_method) return verb_of_method(start.header.object, start.header.method);
  if (start.first.id == UVERBS_ATTR_WRITE_CMD) return verb_of_command(thread, start.first.data);
  gather_attributes(thread);
  return verb_of_command(thread, thread->values[UVERBS_ATTR_WRITE_CMD]);
}

INLINE uint32_t read_verb(struct Thread* thread, enum SyscallKind syscall_kind) {
  if (syscall_kind == kIoctlSyscall) return verb_of_ioctl(thread);
  uint32_t command;
  thread->is_method = false;
  if (FETCH(command, thread->argument)) return kOtherVerb;
  if (syscall_kind == kWriteSyscall) return verb_of_command(thread, command);
  return command < kInfoHandles - kFirstCmVerb ? kFirstCmVerb + command : kOtherVerb;
}

INLINE enum ObjectType subject_of(uint32_t verb) {
  // clang-format off
  switch (verb) {
    case kAllocPd: case kDeallocPd:
      return kPd;
    case kRegMr: case kRegDmabufMr: case kReregMr: case kDeregMr:
      return kMr;
    case kCreateCq: case kResizeCq: case kDestroyCq: case kPollCq: case kReqNotifyCq:
      return kCq;
    case kCreateQp: case kQueryQp: case kModifyQp: case kDestroyQp: case kPostSend: case kPostRecv:
      return kQp;
    default:
      return kNoObject;
  }
  // clang-format on
}

INLINE bool creates(uint32_t verb) {
  return verb == kAllocPd || verb == kRegMr || verb == kRegDmabufMr || verb == kCreateCq ||
         verb == kCreateQp;
}

INLINE bool destroys(uint32_t verb) {
  return verb == kDeallocPd || verb == kDeregMr || verb == kDestroyCq || verb == kDestroyQp;
}

// Every method has its object's handle first. The kernel writes a new one there.
INLINE void read_method(const struct Thread* thread, struct Object* it) {
  const uint64_t* values = thread->values;
  it->handle = values[0];
  switch (thread->call.verb) {
    case kCreateQp:
      it->pd = values[UVERBS_ATTR_CREATE_QP_PD_HANDLE];
      it->send_cq = values[UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE];
      it->recv_cq = values[UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE];
      it->qp_type = values[UVERBS_ATTR_CREATE_QP_TYPE];
      FETCH(it->number, values[UVERBS_ATTR_CREATE_QP_RESP_QP_NUM]);
      break;
    case kCreateCq:
      FETCH(it->number, values[UVERBS_ATTR_CREATE_CQ_RESP_CQE]);
      break;
    case kRegDmabufMr:
      it->pd = values[UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE];
      it->address = values[UVERBS_ATTR_REG_DMABUF_MR_IOVA];
      it->length = values[UVERBS_ATTR_REG_DMABUF_MR_LENGTH];
      it->access = values[UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS];
      FETCH(it->number, values[UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY]);
      FETCH(it->rkey, values[UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY]);
      break;
  }
}

INLINE void read_modify_qp(uint64_t request, struct Object* it) {
  struct ib_uverbs_modify_qp command;
  const size_t skipped = offsetof(struct ib_uverbs_modify_qp, qp_handle);
  bpf_probe_read_user(&command.qp_handle, sizeof command - skipped, (void*)(request + skipped));
  it->handle = command.qp_handle;
  it->mask = command.attr_mask;
  if (it->mask & kStateBit) it->state = command.qp_state;
  if (it->mask & kAccessBit) it->access = command.qp_access_flags;
  if (it->mask & kPortBit) it->port = command.port_num;
  if (it->mask & kPeerBit) it->peer_qpn = command.dest_qp_num;
  if (it->mask & kPathBit) {
    FETCH(command.dest, request);
    it->has_gid = command.dest.is_global;
    it->gid_index = command.dest.sgid_index;
    it->peer_lid = command.dest.dlid;
    __builtin_memcpy(it->peer_gid, command.dest.dgid, sizeof it->peer_gid);
  }
}

INLINE void read_command(const struct Thread* thread, uint64_t request, uint64_t response,
                         struct Object* it) {
  // Where a request would begin if it had the pointer to its response, as most plain ones do.
  const uint64_t plain = thread->is_extended ? request - sizeof(uint64_t) : request;
  // Each response to a creation begins with the handle, and goes on with its numbers.
  if (creates(thread->call.verb)) FETCH(it->handle, response);
  switch (thread->call.verb) {
    case kModifyQp:
      return read_modify_qp(request, it);
    case kDeallocPd:
    case kDeregMr:
    case kReqNotifyCq:
      FETCH(it->handle, request);
      break;
    case kAllocPd:
      break;
    case kRegMr: {
      struct ib_uverbs_reg_mr region;
      FETCH(region, plain);
      it->address = region.hca_va;
      it->length = region.length;
      it->pd = region.pd_handle;
      it->access = region.access_flags;
      FETCH_FIELD(it->number, response, ib_uverbs_reg_mr_resp, lkey);
      FETCH_FIELD(it->rkey, response, ib_uverbs_reg_mr_resp, rkey);
      break;
    }
    case kReregMr:
      FETCH_FIELD(it->handle, plain, ib_uverbs_rereg_mr, mr_handle);
      FETCH_FIELD(it->length, plain, ib_uverbs_rereg_mr, length);
      FETCH_FIELD(it->number, response, ib_uverbs_rereg_mr_resp, lkey);
      FETCH_FIELD(it->rkey, response, ib_uverbs_rereg_mr_resp, rkey);
      break;
    case kCreateCq:
      FETCH_FIELD(it->number, response, ib_uverbs_create_cq_resp, cqe);
      break;
    case kResizeCq:
      FETCH_FIELD(it->handle, plain, ib_uverbs_resize_cq, cq_handle);
      FETCH_FIELD(it->number, response, ib_uverbs_resize_cq_resp, cqe);
      break;
    case kCreateQp:
      FETCH_FIELD(it->pd, plain, ib_uverbs_create_qp, pd_handle);
      FETCH_FIELD(it->send_cq, plain, ib_uverbs_create_qp, send_cq_handle);
      FETCH_FIELD(it->recv_cq, plain, ib_uverbs_create_qp, recv_cq_handle);
      FETCH_FIELD(it->qp_type, plain, ib_uverbs_create_qp, qp_type);
      FETCH_FIELD(it->number, response, ib_uverbs_create_qp_resp, qpn);
      break;
    case kQueryQp: {
      struct ib_uverbs_query_qp query;
      FETCH(query, plain);
      it->handle = query.qp_handle;
      if (query.attr_mask & kStateBit && thread->call.error == 0)
        FETCH_FIELD(it->state, response, ib_uverbs_query_qp_resp, qp_state);
      break;
    }
    case kCreateAh:
      FETCH_FIELD(it->has_gid, plain, ib_uverbs_create_ah, attr.is_global);
      FETCH_FIELD(it->gid_index, plain, ib_uverbs_create_ah, attr.grh.sgid_index);
      FETCH_FIELD(it->port, plain, ib_uverbs_create_ah, attr.port_num);
      break;
    default:
      if (it->type != kNoObject) FETCH_FIELD(it->handle, plain, ib_uverbs_destroy_qp, qp_handle);
  }
}

// Where a command's request is. An ioctl's attributes must have been gathered.
INLINE uint64_t request_of(const struct Thread* thread) {
  if (thread->syscall_kind == kIoctlSyscall) return thread->values[UVERBS_ATTR_CORE_IN];
  const bool is_extended = thread->syscall_kind == kWriteSyscall && thread->is_extended;
  return thread->argument + sizeof(struct ib_uverbs_cmd_hdr) +
         (is_extended ? sizeof(struct ib_uverbs_ex_cmd_hdr) : 0);
}

// A word at a time, since a request may end where its page does.
INLINE void copy_arguments(struct Thread* thread, struct RawArguments* out) {
  if (thread->syscall_kind == kIoctlSyscall) gather_attributes(thread);
  out->is_method = thread->is_method;
  out->is_extended = thread->syscall_kind != kCmSyscall && thread->is_extended;
  bpf_probe_read_kernel(out->values, sizeof out->values, thread->values);
  const uint64_t from =
      thread->is_method ? thread->values[UVERBS_ATTR_CREATE_QP_CAP] : request_of(thread);
  for (uint64_t i = 0; i < kRequestWords; i++) FETCH(out->words[i], from + i * sizeof(uint64_t));
}

// What a call that has returned says about its object.
VERIFIED_ONCE read_request(struct Thread* thread, struct Object* it) {
  if (thread == NULL || it == NULL) return 0;
  const uint32_t verb = thread->call.verb;
  *it = (struct Object){.type = subject_of(verb), .state = kNoState};
  if (it->type == kNoObject && verb != kCreateAh) return 0;
  if (thread->syscall_kind == kIoctlSyscall) gather_attributes(thread);
  if (thread->is_method) {
    read_method(thread, it);
  } else {
    uint64_t response = thread->values[UVERBS_ATTR_CORE_OUT];
    if (thread->syscall_kind == kWriteSyscall)
      FETCH(response, thread->argument + sizeof(struct ib_uverbs_cmd_hdr));
    read_command(thread, request_of(thread), response, it);
  }
  it->has_handle = it->type != kNoObject;
  if (creates(verb) && thread->call.error != 0) it->has_handle = it->number = it->rkey = 0;
  return 0;
}
