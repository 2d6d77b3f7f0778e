// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Counts the bytes of NFS requests and replies, and charges them to the process that caused them.
// The owner passes from the lock context of a page, to the request that carries it, to its task.
#include "wan/bpf/tables.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct qstr {
  __u64 hash_len;
  const unsigned char* name;
};

struct super_block {
  __u32 s_dev;
};

struct inode {
  unsigned long i_ino;
};

struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
  struct inode* d_inode;
  struct super_block* d_sb;
  void* d_fsdata;
};

struct nfs_open_context {
  struct dentry* dentry;
};

struct __kernel_sockaddr_storage {
  unsigned short ss_family;
};

struct rpc_xprt {
  struct __kernel_sockaddr_storage addr;
};

struct sock_xprt {
  struct sock* inet;
};

struct rpc_rqst {
  struct rpc_xprt* rq_xprt;
  unsigned long rq_xmit_bytes_sent;
  unsigned long rq_reply_bytes_recvd;
};

struct rpc_clnt {
  __u32 cl_prog;
};

struct rpc_message {
  const struct cred* rpc_cred;
};

struct rpc_task {
  struct rpc_message tk_msg;
  struct rpc_clnt* tk_client;
  struct rpc_rqst* tk_rqstp;
};

struct nfs_pgio_args {
  struct nfs_lock_context* lock_context;
};

struct nfs_pgio_header {
  struct rpc_task task;
  struct nfs_pgio_args args;
};
#pragma clang attribute pop

enum { kNfsProgram = 100003, kAclProgram = 100227, kLastErrno = 4095 };

struct Owner {
  uint64_t process;  // 0 for the kernel
  uint64_t file;
  uint32_t uid;
  uint32_t awaits_task;
};

struct Owners {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 32768);
  __type(key, uint64_t);
  __type(value, struct Owner);
};

// By address. An entry is overwritten when its address is used again. A task that is restarted ends
// twice, so its entry cannot be deleted.
struct Owners contexts SEC(".maps");
struct Owners tasks SEC(".maps");

// NFS keeps "SERVER:/EXPORT" in the root of each tree.
INLINE void tell_of_file(uint64_t id, const struct dentry* entry, uint32_t device) {
  struct WanNote* note = draft(1, id);
  if (note == NULL) return;
  note->device = device;
  for (int level = 0; level < 64; level++) {
    const struct dentry* parent = BPF_CORE_READ(entry, d_parent);
    if (parent == entry) break;
    if (note->offset < kWanNoteBytes - 2 * kWanNameBytes) {
      append_name(note, (uint64_t)BPF_CORE_READ(entry, d_name.name));
    }
    entry = parent;
  }
  const bool is_root = BPF_CORE_READ(entry, d_parent) == entry;
  append_name(note, is_root ? (uint64_t)BPF_CORE_READ(entry, d_fsdata) : 0);
  finish_note(note, kWanFileNote);
}

// It runs in the process that reads, faults on or dirties a page, and never for a cache hit.
SEC("fexit/nfs_get_lock_context")
int wan_nfs_page(uint64_t* arguments) {
  __u64 context = 0;
  bpf_probe_read_kernel(&context, sizeof context, &arguments[1]);  // the result, as a number
  struct Owner owner = {};
  if (context >= (uint64_t)-kLastErrno || !identify(&owner.process, &owner.uid)) return 0;
  const struct nfs_open_context* opened = (void*)arguments[0];
  const struct dentry* entry = BPF_CORE_READ(opened, dentry);
  const uint32_t device = BPF_CORE_READ(entry, d_sb, s_dev);
  owner.file = stirred(stirred(device, BPF_CORE_READ(entry, d_inode, i_ino)),
                       BPF_CORE_READ(entry, d_name.hash_len));
  tell_of_process(owner.process);
  tell_of_file(owner.file, entry, device);
  const struct Owner* known = bpf_map_lookup_elem(&contexts, &context);
  if (known == NULL || known->process != owner.process || known->file != owner.file) {
    bpf_map_update_elem(&contexts, &context, &owner, BPF_ANY);
  }
  return 0;
}

INLINE int pass_to_task(const struct nfs_pgio_header* header) {
  if (header == NULL) return 0;
  const uint64_t context = (uint64_t)BPF_CORE_READ(header, args.lock_context);
  const uint64_t task = (uint64_t)header + bpf_core_field_offset(header->task);
  const struct Owner* known = bpf_map_lookup_elem(&contexts, &context);
  // A page that was dirtied before these hooks has no owner, and whoever flushes it is not one.
  struct Owner owner = {};
  if (known != NULL) owner = *known;
  owner.awaits_task = true;
  bpf_map_update_elem(&tasks, &task, &owner, BPF_ANY);
  return 0;
}

SEC("tp_btf/nfs_initiate_read")
int wan_nfs_read(uint64_t* arguments) {
  return pass_to_task((void*)arguments[0]);
}

SEC("tp_btf/nfs_initiate_write")
int wan_nfs_write(uint64_t* arguments) {
  return pass_to_task((void*)arguments[0]);
}

SEC("tp_btf/rpc_task_begin")
int wan_nfs_begin(uint64_t* arguments) {
  const uint64_t task = arguments[0];
  struct Owner* known = bpf_map_lookup_elem(&tasks, &task);
  if (known != NULL && known->awaits_task) {
    known->awaits_task = false;
    return 0;
  }
  struct Owner owner = {};
  if (identify(&owner.process, &owner.uid)) tell_of_process(owner.process);
  bpf_map_update_elem(&tasks, &task, &owner, BPF_ANY);
  return 0;
}

// The local address stays unknown unless the transport is a socket, which its peer's port shows.
INLINE void take_addresses(struct WanKey* key, const struct rpc_xprt* transport) {
  struct {
    uint16_t family;
    uint16_t port;
    uint32_t ipv4;
    uint32_t ipv6[4];
  } server;
  bpf_core_read(&server, sizeof server, &transport->addr);
  key->port = bpf_ntohs(server.port);
  const struct sock* sk = BPF_CORE_READ((const struct sock_xprt*)transport, inet);
  const bool is_socket = BPF_CORE_READ(sk, __sk_common.skc_dport) == server.port;
  if (server.family == kInet6) {
    __builtin_memcpy(key->remote, server.ipv6, sizeof key->remote);
    if (is_socket) bpf_core_read(key->local, sizeof key->local, &sk->__sk_common.skc_v6_rcv_saddr);
  } else {
    map_ipv4(key->remote, server.ipv4);
    if (is_socket) map_ipv4(key->local, BPF_CORE_READ(sk, __sk_common.skc_rcv_saddr));
  }
}

// These two counts are the ones that /proc/self/mountstats sums.
SEC("tp_btf/rpc_task_end")
int wan_nfs_end(uint64_t* arguments) {
  const uint64_t address = arguments[0];
  const struct rpc_task* task = (void*)address;
  if (task == NULL) return 0;
  const struct rpc_rqst* request = BPF_CORE_READ(task, tk_rqstp);
  const uint32_t program = BPF_CORE_READ(task, tk_client, cl_prog);
  if (request == NULL || (program != kNfsProgram && program != kAclProgram)) return 0;

  struct WanKey key = {.kind = kWanNfs};
  take_addresses(&key, BPF_CORE_READ(request, rq_xprt));
  const struct Owner* owner = bpf_map_lookup_elem(&tasks, &address);
  if (owner != NULL && owner->process != 0) {
    key.process = owner->process;
    key.file = owner->file;
    key.uid = owner->uid;
  } else {
    key.flags = kWanKernel;
    key.uid = BPF_CORE_READ(task, tk_msg.rpc_cred, fsuid.val);
  }
  count(&key, BPF_CORE_READ(request, rq_xmit_bytes_sent),
        BPF_CORE_READ(request, rq_reply_bytes_recvd), false);
  return 0;
}
