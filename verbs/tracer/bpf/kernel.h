// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Only the fields that are used. CO-RE finds them in the running kernel and its modules.
#pragma once

#include <linux/types.h>

// Matches any kernel struct that wraps a 64-bit value.
struct Word {
  __u64 bits;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

// Core kernel types. Tracing calls needs no others, so it works where modules have no BTF.

struct inode {
  unsigned short i_mode;
  __u32 i_rdev;
};

struct qstr {
  const unsigned char* name;
};

struct dentry {
  struct qstr d_name;
};

struct path {
  struct dentry* dentry;
};

struct file {
  struct inode* f_inode;
  struct path f_path;
  void* private_data;
};

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};

struct files_struct {
  struct fdtable* fdt;
};

struct rlimit {
  unsigned long rlim_cur;
};

struct signal_struct {
  int group_exit_code;
  struct rlimit rlim[16];
};

struct mm_struct {
  struct Word pinned_vm;
};

struct cred {
  struct Word cap_effective;
};

struct task_struct {
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct files_struct* files;
  struct signal_struct* signal;
  struct mm_struct* mm;
  const struct cred* cred;
  char comm[16];
};

// ib_core's and ib_uverbs'.

struct ib_device {
  char name[64];
};

struct ib_uobject {
  struct ib_uverbs_file* ufile;
  int id;
};

struct rdma_restrack_entry {
  struct task_struct* task;
};

// A QP's and a CQ's `uobject` begin with an ib_uobject.
struct ib_qp {
  struct ib_device* device;
  struct ib_uqp_object* uobject;
  __u32 qp_num;
  struct rdma_restrack_entry res;
};

struct ib_cq {
  struct ib_ucq_object* uobject;
  struct rdma_restrack_entry res;
};

enum ib_event_type { IB_EVENT_CQ_ERR };

struct ib_event {
  struct ib_device* device;
  union {
    struct ib_cq* cq;
    struct ib_qp* qp;
    __u32 port_num;
  } element;
  enum ib_event_type event;
};

// rdma_rxe's.

enum ib_qp_state { IB_QPS_RESET };

struct ib_qp_attr {
  enum ib_qp_state qp_state;
};

struct rxe_queue {
  struct rxe_queue_buf* buf;
  __u32 index_mask;
  unsigned int log2_elem_size;
  __u32 index;
};

struct rxe_sq {
  struct rxe_queue* queue;
};

struct rxe_rq {
  struct rxe_queue* queue;
};

struct rxe_req_info {
  int wqe_index;
};

struct rxe_resp_info {
  __u8 aeth_syndrome;
  __u64 va;
  __u32 rkey;
  __u32 length;
};

struct rxe_qp {
  struct ib_qp ibqp;
  struct ib_qp_attr attr;
  struct rxe_sq sq;
  struct rxe_rq rq;
  struct rxe_req_info req;
  struct rxe_resp_info resp;
};

#pragma clang attribute pop

// What the tracepoints syscalls/sys_enter_* and sys_exit_* are given.
struct SyscallTrace {
  __u64 common;
  __u64 number;
  __u64 values[3];  // the arguments, or the result
};
