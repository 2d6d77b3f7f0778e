// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Counts the bytes that TCP and UDP sockets really move. Each path passes exactly one hook.
#include "wan/bpf/tables.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ipv6_pinfo {
  int mcast_oif;
};

struct inet_sock {
  struct ipv6_pinfo* pinet6;
  int mc_index;
};

struct inet_connection_sock {
  struct inet_sock icsk_inet;
};

struct minmax_sample {
  __u32 v;
};

struct minmax {
  struct minmax_sample s[3];
};

struct tcp_sock {
  struct inet_connection_sock inet_conn;
  __u32 srtt_us;
  __u32 mss_cache;
  struct minmax rtt_min;
};

struct tcp_zerocopy_receive {
  __u32 length;
  __s32 copybuf_len;
};

struct trace_event_raw_tcp_retransmit_skb {
  int err;
};

struct sk_buff {
  struct sock* sk;
  unsigned int len;
  __u16 transport_header;
  __u16 network_header;
  unsigned char* head;
};
#pragma clang attribute pop

enum { kPeek = 0x2, kErrorQueue = 0x2000, kUdp = 17, kUdpHeaderBytes = 8 };

INLINE bool stays_on_host(const struct WanKey* key) {
  return key->local[3] == key->remote[3] && key->local[2] == key->remote[2] &&
         key->local[1] == key->remote[1] && key->local[0] == key->remote[0];
}

// An accepted socket inherits its listener's backlog. That may be 0, but the kernel also notes the
// interface of the handshake, in a field that a TCP socket has no other way to set.
INLINE bool was_accepted(const struct sock* sk, const struct tcp_sock* tcp) {
  const struct inet_sock* inet = &tcp->inet_conn.icsk_inet;
  return sk->sk_max_ack_backlog != 0 || inet->mc_index != 0 ||
         (sk->__sk_common.skc_family == kInet6 && inet->pinet6->mcast_oif != 0);
}

INLINE void copy_ipv6(uint32_t* to, const struct in6_addr* from) {
  to[0] = from->in6_u.u6_addr32[0];
  to[1] = from->in6_u.u6_addr32[1];
  to[2] = from->in6_u.u6_addr32[2];
  to[3] = from->in6_u.u6_addr32[3];
}

INLINE void take_addresses(struct WanKey* key, const struct sock* sk) {
  if (sk->__sk_common.skc_family == kInet6) {
    copy_ipv6(key->local, &sk->__sk_common.skc_v6_rcv_saddr);
    copy_ipv6(key->remote, &sk->__sk_common.skc_v6_daddr);
  } else {
    map_ipv4(key->local, sk->__sk_common.skc_rcv_saddr);
    map_ipv4(key->remote, sk->__sk_common.skc_daddr);
  }
}

// Any task may do the work of a kernel's socket, so none is charged for it.
INLINE struct WanCounts* charge(struct WanKey* key, const struct sock* sk, uint64_t sent,
                                uint64_t received) {
  if (stays_on_host(key)) return NULL;
  const bool is_owned =
      !BPF_CORE_READ_BITFIELD(sk, sk_kern_sock) && identify(&key->process, &key->uid);
  if (!is_owned) key->flags |= kWanKernel;
  return count(key, sent, received, is_owned);
}

INLINE int count_tcp(struct sock* sk, int sent, int received) {
  if (sent <= 0 && received <= 0) return 0;
  const struct tcp_sock* tcp = bpf_skc_to_tcp_sock(sk);
  if (tcp == NULL) return 0;
  struct WanKey key = {.kind = kWanTcp, .port = bpf_ntohs(sk->__sk_common.skc_dport)};
  take_addresses(&key, sk);
  if (was_accepted(sk, tcp)) {
    key.flags = kWanPassive;
    key.port = sk->__sk_common.skc_num;
  }
  struct WanCounts* counts = charge(&key, sk, sent, received);
  if (counts != NULL && sent > 0) {
    counts->rtt_us = tcp->srtt_us >> 3;
    counts->least_rtt_us = tcp->rtt_min.s[0].v;
    counts->segment_bytes = tcp->mss_cache;
  }
  return 0;
}

// How many arguments tcp_recvmsg has in this kernel. A function's result comes after them, and
// bpf_get_func_ret() would need Linux 5.17.
const volatile int receive_arguments = 5;

// The verifier takes only constant offsets, and skips the branches that the loader has ruled out.
#define ARGUMENT(index) ((int)*(volatile uint64_t*)&arguments[index])

SEC("fexit/tcp_sendmsg")
int wan_send(uint64_t* arguments) {
  return count_tcp((struct sock*)arguments[0], (int)arguments[3], 0);
}

// sendfile and splice, before Linux 6.5.
SEC("fexit/tcp_sendpage")
int wan_send_page(uint64_t* arguments) {
  return count_tcp((struct sock*)arguments[0], (int)arguments[5], 0);
}

// Before Linux 5.19 `nonblock` comes ahead of the flags.
SEC("fexit/tcp_recvmsg")
int wan_receive(uint64_t* arguments) {
  int flags = ARGUMENT(3);
  int result = 0;
  if (receive_arguments == 4) result = ARGUMENT(4);
  if (receive_arguments == 5) result = ARGUMENT(5);
  if (receive_arguments == 6) {
    flags = ARGUMENT(4);
    result = ARGUMENT(6);
  }
  if (flags & (kPeek | kErrorQueue)) return 0;
  return count_tcp((struct sock*)arguments[0], 0, result);
}

// splice. Where this function exists, tcp_read_sock is inlined and a hook on it sees nothing.
SEC("fexit/__tcp_read_sock")
int wan_splice(uint64_t* arguments) {
  if ((uint8_t)arguments[3] != 0) return 0;  // it leaves the bytes in the socket
  return count_tcp((struct sock*)arguments[0], 0, ARGUMENT(5));
}

SEC("fexit/tcp_read_sock")
int wan_old_splice(uint64_t* arguments) {
  return count_tcp((struct sock*)arguments[0], 0, ARGUMENT(3));
}

SEC("fexit/tcp_zerocopy_receive")
int wan_map(uint64_t* arguments) {
  const struct tcp_zerocopy_receive* request = (void*)arguments[1];
  if (ARGUMENT(3) != 0) return 0;
  const int copied = request->copybuf_len;
  return count_tcp((struct sock*)arguments[0], 0, request->length + (copied > 0 ? copied : 0));
}

// Where the tracepoint has `err`, it also fires for a segment that could not be sent again. The
// verifier of an older kernel skips the read, as the branch is decided when the program is loaded.
SEC("tp_btf/tcp_retransmit_skb")
int wan_resend(uint64_t* arguments) {
  const struct trace_event_raw_tcp_retransmit_skb* event = NULL;
  if (bpf_core_field_exists(event->err) && ARGUMENT(2) != 0) return 0;
  const struct sk_buff* skb = (void*)arguments[1];
  struct WanKey key = {.kind = kWanResent};
  take_addresses(&key, (struct sock*)arguments[0]);
  if (!stays_on_host(&key)) count(&key, skb->len, 0, false);
  return 0;
}

// A UDP socket need not know either address, so they come from the datagram.
INLINE int count_udp(const struct sock* sk, const struct sk_buff* skb, int sent, int received) {
  if (sent <= 0 && received <= 0) return 0;
  struct WanKey key = {.kind = kWanUdp, .flags = sent > 0 ? 0 : kWanPassive};
  uint32_t* source = sent > 0 ? key.local : key.remote;
  uint32_t* destination = sent > 0 ? key.remote : key.local;
  const unsigned char* head = BPF_CORE_READ(skb, head);
  uint32_t ip[10];
  uint16_t ports[2];
  bpf_probe_read_kernel(ip, sizeof ip, head + skb->network_header);
  bpf_probe_read_kernel(ports, sizeof ports, head + skb->transport_header);
  if (bpf_ntohl(ip[0]) >> 28 == 4) {
    map_ipv4(source, ip[3]);
    map_ipv4(destination, ip[4]);
  } else {
    __builtin_memcpy(source, ip + 2, 16);
    __builtin_memcpy(destination, ip + 6, 16);
  }
  // The lower port is the less likely to have been drawn.
  const uint16_t from = bpf_ntohs(ports[0]);
  const uint16_t to = bpf_ntohs(ports[1]);
  key.port = from < to ? from : to;
  charge(&key, sk, sent, received);
  return 0;
}

// These see each datagram once it is built, whichever calls built it.
INLINE int count_datagram(const struct sk_buff* skb) {
  const struct sock* sk = skb->sk;
  if (sk == NULL || sk->sk_protocol != kUdp) return 0;
  const int headers = skb->transport_header - skb->network_header + kUdpHeaderBytes;
  return count_udp(sk, skb, (int)skb->len - headers, 0);
}

SEC("fentry/ip_send_skb")
int wan_udp_send(uint64_t* arguments) {
  return count_datagram((struct sk_buff*)arguments[1]);
}

SEC("fentry/ip6_send_skb")
int wan_udp6_send(uint64_t* arguments) {
  return count_datagram((struct sk_buff*)arguments[0]);
}

// The length is negative for a peek.
SEC("fentry/skb_consume_udp")
int wan_udp_receive(uint64_t* arguments) {
  return count_udp((struct sock*)arguments[0], (struct sk_buff*)arguments[1], 0, (int)arguments[2]);
}
