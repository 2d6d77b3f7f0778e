// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The tracer's hooks. The loader turns on those that the running kernel can take; see hooks.cpp.
#include "verbs/tracer/bpf/calls.h"

// After the kernel's types, which they use.
#include <asm/ptrace.h>
#include <bpf/bpf_tracing.h>
#include <rdma/rdma_user_rxe.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// The entry points, where their module has BTF.

INLINE int enter_typed(enum SyscallKind syscall_kind, const struct file* file, uint64_t argument) {
  enter(syscall_kind, (uint64_t)file->private_data, file->f_inode->i_rdev, argument);
  return 0;
}

SEC("fentry/ib_uverbs_ioctl")
int BPF_PROG(ioctl_fentry, struct file* file, unsigned int command, uint64_t argument) {
  return enter_typed(kIoctlSyscall, file, command == kVerbsIoctl ? argument : 0);
}

SEC("fexit/ib_uverbs_ioctl")
int BPF_PROG(ioctl_fexit, void* file, unsigned int command, uint64_t argument, long result) {
  leave(result);
  return 0;
}

SEC("fentry/ib_uverbs_write")
int BPF_PROG(write_fentry, struct file* file, uint64_t buffer) {
  return enter_typed(kWriteSyscall, file, buffer);
}

SEC("fexit/ib_uverbs_write")
int BPF_PROG(write_fexit, void* file, void* buffer, size_t size, void* position, long result) {
  leave(result);
  return 0;
}

SEC("fentry/ucma_write")
int BPF_PROG(cm_fentry, struct file* file, uint64_t buffer) {
  return enter_typed(kCmSyscall, file, buffer);
}

SEC("fexit/ucma_write")
int BPF_PROG(cm_fexit, void* file, void* buffer, size_t size, void* position, long result) {
  leave(result);
  return 0;
}

SEC("fentry/ib_uverbs_close")
int BPF_PROG(close_fentry, void* inode, struct file* file) {
  count(&totals.fired[kCloseHook]);
  close_context((uint64_t)file->private_data);
  return 0;
}

// The same as kprobes.

INLINE int enter_untyped(enum SyscallKind syscall_kind, const struct file* file,
                         uint64_t argument) {
  enter(syscall_kind, (uint64_t)BPF_CORE_READ(file, private_data),
        BPF_CORE_READ(file, f_inode, i_rdev), argument);
  return 0;
}

SEC("kprobe")
int BPF_KPROBE(ioctl_kprobe, struct file* file, unsigned int command, uint64_t argument) {
  return enter_untyped(kIoctlSyscall, file, command == kVerbsIoctl ? argument : 0);
}

SEC("kprobe")
int BPF_KPROBE(write_kprobe, struct file* file, uint64_t buffer) {
  return enter_untyped(kWriteSyscall, file, buffer);
}

SEC("kprobe")
int BPF_KPROBE(cm_kprobe, struct file* file, uint64_t buffer) {
  return enter_untyped(kCmSyscall, file, buffer);
}

SEC("kretprobe")
int BPF_KRETPROBE(call_kretprobe, long result) {
  leave(result);
  return 0;
}

SEC("kprobe")
int BPF_KPROBE(close_kprobe, void* inode, struct file* file) {
  count(&totals.fired[kCloseHook]);
  close_context((uint64_t)BPF_CORE_READ(file, private_data));
  return 0;
}

// And as syscall tracepoints, which see every ioctl() and write() of the host. They tell an RDMA
// device by its name.

enum {
  kFileTypeBits = 0170000,
  kCharacterDevice = 0020000,
};

INLINE const struct file* device_at(uint32_t fd, char (*name)[8]) {
  struct task_struct* task = current_task();
  const struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  const struct file* file = NULL;
  if (fd >= BPF_CORE_READ(table, max_fds)) return NULL;
  bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
  if ((BPF_CORE_READ(file, f_inode, i_mode) & kFileTypeBits) != kCharacterDevice) return NULL;
  bpf_probe_read_kernel_str(name, sizeof *name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
  return file;
}

INLINE bool begins_with(const char* name, const char* prefix) {
  return *(const uint32_t*)name == *(const uint32_t*)prefix &&
         *(const uint16_t*)(name + 4) == *(const uint16_t*)(prefix + 4);
}

SEC("tp/syscalls/sys_enter_ioctl")
int ioctl_syscall(const struct SyscallTrace* call) {
  char name[8] __attribute__((aligned(8))) = {};
  if ((uint32_t)call->values[1] != kVerbsIoctl) return 0;
  const struct file* file = device_at(call->values[0], &name);
  return begins_with(name, "uverbs") ? enter_untyped(kIoctlSyscall, file, call->values[2]) : 0;
}

SEC("tp/syscalls/sys_enter_write")
int write_syscall(const struct SyscallTrace* call) {
  char name[8] __attribute__((aligned(8))) = {};
  const struct file* file = device_at(call->values[0], &name);
  if (begins_with(name, "uverbs")) return enter_untyped(kWriteSyscall, file, call->values[1]);
  return begins_with(name, "rdma_cm") ? enter_untyped(kCmSyscall, file, call->values[1]) : 0;
}

SEC("tp")
int syscall_exit(const struct SyscallTrace* call) {
  leave(call->values[0]);
  return 0;
}

// The functions that are watched for failure. The first program is a template: a copy is attached
// to each of them, and it is never attached to the function in its own section name.

SEC("fexit/vfs_write")
int watch_fexit(void* context) {
  __u64 result = 0;
  bpf_get_func_ret(context, &result);
  note_result(bpf_get_attach_cookie(context), result);
  return 0;
}

SEC("kretprobe")
int BPF_KRETPROBE(watch_kretprobe, uint64_t result) {
  note_result(bpf_get_attach_cookie(ctx), result);
  return 0;
}

// mlx5_core's tracepoint for a firmware command that failed. It needs no BTF.
SEC("raw_tp/mlx5_cmd")
int firmware_failed(const struct bpf_raw_tracepoint_args* context) {
  const uint64_t opcode = context->args[1], status = context->args[4], syndrome = context->args[5];
  struct Thread* thread = calling_thread();
  count(&totals.fired[kFirmwareHook]);
  if (thread == NULL || thread->inner_failures.opcode != 0) return 0;
  thread->inner_failures.opcode = opcode;
  thread->inner_failures.status = status;
  thread->inner_failures.syndrome = syndrome;
  return 0;
}

// Asynchronous kernel events. These hooks read their modules' types, so they need BTF.

enum { kMaxNotices = 1024 };  // in a second; the next dump finds what the rest would have told

INLINE struct Notice notice_of(enum HookId hook, const struct ib_device* device) {
  struct Notice notice = {.message = kNoticeMessage, .hook = hook, .at_ns = bpf_ktime_get_ns()};
  count(&totals.fired[hook]);
  BPF_CORE_READ_STR_INTO(&notice.device, device, name);
  return notice;
}

// The application's view is copied into the event, since it may change before user space reads it.
INLINE void add_object(struct Notice* notice, const struct ib_uobject* object) {
  notice->key.context = context_of((uint64_t)BPF_CORE_READ(object, ufile));
  notice->key.handle = BPF_CORE_READ(object, id);
  const struct Object* app_object = bpf_map_lookup_elem(&objects, &notice->key);
  if (app_object != NULL && app_object->ended_by == 0) notice->app_object = *app_object;
}

// False for a QP of the kernel's own.
INLINE bool add_qp(struct Notice* notice, const struct ib_qp* qp) {
  const struct ib_uobject* object = (const void*)BPF_CORE_READ(qp, uobject);
  notice->number = BPF_CORE_READ(qp, qp_num);
  notice->pid = BPF_CORE_READ(qp, res.task, tgid);
  if (object != NULL) add_object(notice, object);
  return object != NULL;
}

INLINE int send(struct Notice* notice) {
  if (!spend(&totals.notices, notice->at_ns, kMaxNotices) ||
      bpf_ringbuf_output(&events, notice, sizeof *notice, 0) != 0) {
    count(&totals.suppressed);
  }
  return 0;
}

SEC("fentry/ib_uverbs_remove_one")
int BPF_PROG(device_removed, struct ib_device* device) {
  struct Notice notice = notice_of(kRemoveHook, device);
  return send(&notice);
}

SEC("fentry/ib_dispatch_event")
int BPF_PROG(device_event, struct ib_event* event) {
  struct Notice notice = notice_of(kDeviceEventHook, BPF_CORE_READ(event, device));
  notice.event = BPF_CORE_READ(event, event);
  notice.port = (uint8_t)BPF_CORE_READ(event, element.port_num);
  return send(&notice);
}

SEC("fentry/del_gid")
int BPF_PROG(gid_deleted, struct ib_device* device, uint32_t port, void* table, int index) {
  struct Notice notice = notice_of(kGidHook, device);
  notice.port = port;
  notice.number = index;
  return send(&notice);
}

SEC("fentry/ib_uverbs_qp_event_handler")
int BPF_PROG(qp_event, struct ib_event* event) {
  struct Notice notice = notice_of(kQpEventHook, BPF_CORE_READ(event, device));
  notice.event = BPF_CORE_READ(event, event);
  // QP_FATAL, QP_REQ_ERR and QP_ACCESS_ERR end a QP. The other events occur in normal operation.
  const bool ends_it = notice.event >= 1 && notice.event <= 3;
  return ends_it && add_qp(&notice, BPF_CORE_READ(event, element.qp)) ? send(&notice) : 0;
}

SEC("fentry/ib_uverbs_cq_event_handler")
int BPF_PROG(cq_event, struct ib_event* event) {
  struct Notice notice = notice_of(kCqEventHook, BPF_CORE_READ(event, device));
  const struct ib_cq* cq = BPF_CORE_READ(event, element.cq);
  notice.pid = BPF_CORE_READ(cq, res.task, tgid);
  add_object(&notice, (const void*)BPF_CORE_READ(cq, uobject));
  return send(&notice);
}

// Queues are shared with user space, so their entries have a stable layout.
INLINE const void* entry_before(const struct rxe_queue* queue, uint32_t index) {
  const uint64_t last = (index - 1) & BPF_CORE_READ(queue, index_mask);
  return (const void*)BPF_CORE_READ(queue, buf) + offsetof(struct rxe_queue_buf, data) +
         (last << BPF_CORE_READ(queue, log2_elem_size));
}

#define TAKE(value, field) bpf_probe_read_kernel(&(value), sizeof(value), &(field))

// The completion that the application is about to see is that of the last request taken off the
// send queue, or of one that failed as it was sent.
INLINE void add_requests(struct Notice* notice, const struct rxe_qp* qp) {
  const struct rxe_queue* sends = BPF_CORE_READ(qp, sq.queue);
  const struct rxe_queue* receives = BPF_CORE_READ(qp, rq.queue);
  const struct rxe_send_wqe* sent = entry_before(sends, BPF_CORE_READ(sends, index));
  const struct rxe_recv_wqe* receive = entry_before(receives, BPF_CORE_READ(receives, index));
  TAKE(notice->status, sent->status);
  if (notice->status == 0) sent = entry_before(sends, BPF_CORE_READ(qp, req.wqe_index));
  TAKE(notice->status, sent->status);
  TAKE(notice->opcode, sent->wr.opcode);
  TAKE(notice->local, sent->dma.sge[0]);
  TAKE(notice->remote.address, sent->wr.wr.rdma.remote_addr);
  TAKE(notice->remote.length, sent->dma.length);
  if (notice->opcode == IB_UVERBS_WR_ATOMIC_CMP_AND_SWP ||
      notice->opcode == IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD) {
    TAKE(notice->remote.key, sent->wr.wr.atomic.rkey);
  } else {
    TAKE(notice->remote.key, sent->wr.wr.rdma.rkey);
  }
  TAKE(notice->receive_bytes, receive->dma.length);
  notice->nak = BPF_CORE_READ(qp, resp.aeth_syndrome);
  notice->asked.address = BPF_CORE_READ(qp, resp.va);
  notice->asked.length = BPF_CORE_READ(qp, resp.length);
  notice->asked.key = BPF_CORE_READ(qp, resp.rkey);
}

SEC("fentry/rxe_qp_error")
int BPF_PROG(rxe_gives_up, struct rxe_qp* qp) {
  const struct Thread* thread = calling_thread();
  const bool was_asked = thread != NULL && thread->call.verb == kModifyQp;
  if (was_asked || (int)BPF_CORE_READ(qp, attr.qp_state) == kErr) return 0;
  struct Notice notice = notice_of(kRxeErrorHook, BPF_CORE_READ(qp, ibqp.device));
  add_requests(&notice, qp);
  return add_qp(&notice, __builtin_preserve_access_index(&qp->ibqp)) ? send(&notice) : 0;
}
