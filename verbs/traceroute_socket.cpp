#include "verbs/traceroute_socket.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include <arpa/inet.h>
#include <linux/errqueue.h>
#include <net/if.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>

#include "base/fd.hpp"
#include "base/os_error.hpp"
#include "verbs/datagram_port.hpp"
#include "verbs/icmp_extensions.hpp"
#include "verbs/icmp_tap.hpp"

namespace graylink::verbs {
namespace {

constexpr uint16_t kRocePort = 4791;
constexpr int kIpv6FlowInfoSend = 33;  // IPV6_FLOWINFO_SEND, whose header clashes with libc's
constexpr int kIpRecvErrRfc4884 = 26;  // likewise
constexpr int kIpv6RecvErrRfc4884 = 31;

// An ICMP reply with extensions pads the quoted packet to at least this length.
constexpr size_t kQuotedBytes = 128;
constexpr size_t kIpv4AndUdpBytes = 28;
constexpr size_t kIpv6AndUdpBytes = 48;
constexpr size_t kLongestReply = 1280;

// The transport headers of a UD send, as 32-bit words, and room for its checksum.
using Packet = std::array<uint32_t, 6>;
constexpr size_t kAtQuotedTtl = 11;  // the last byte of the PSN

union Address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

class UdpTracerouteSocket final : public TracerouteSocket {
 public:
  explicit UdpTracerouteSocket(const FlowHeaders& flow)
      : flow_(flow),
        ipv6_(flow.dst.find(':') != std::string::npos),
        fd_(socket(ipv6_ ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    require(fd_.get());
    if (has_strict_rp_filter(flow)) tap_ = open_icmp_tap(flow);
    // Flows to several peers share a source port. Errors go to the socket connected to that peer.
    set(SOL_SOCKET, SO_REUSEADDR, 1);
    if (!flow.interface.empty()) {
      require(setsockopt(fd_.get(), SOL_SOCKET, SO_BINDTODEVICE, flow.interface.data(),
                         static_cast<socklen_t>(flow.interface.size())));
    }
    if (ipv6_) {
      set(IPPROTO_IPV6, IPV6_RECVERR, 1);
      set(IPPROTO_IPV6, IPV6_TCLASS, flow.tclass);
      set(IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
      set(IPPROTO_IPV6, kIpv6FlowInfoSend, 1);
    } else {
      set(IPPROTO_IP, IP_RECVERR, tap_ ? 0 : 1);
      set(IPPROTO_IP, IP_TOS, flow.tclass);
    }
    // "Packet too big" replies to the flow's probes come here too, and must not shrink the host's
    // MTU for every path to that peer.
    ipv6_ ? set(IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_INTERFACE)
          : set(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_INTERFACE);
    const int on = 1;  // kernels before 5.9 refuse it
    std::ignore = setsockopt(fd_.get(), ipv6_ ? SOL_IPV6 : SOL_IP,
                             ipv6_ ? kIpv6RecvErrRfc4884 : kIpRecvErrRfc4884, &on, sizeof(on));
    const Address local = address(flow.src, flow.sport);
    // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): require() has ruled out -1
    require(bind(fd_.get(), &local.any, sizeof(local)));
    Address remote = address(flow.dst, kRocePort);
    if (ipv6_) remote.v6.sin6_flowinfo = htonl(flow.flow_label);
    // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions)
    require(connect(fd_.get(), &remote.any, sizeof(remote)));
  }

  int fd() const override { return tap_ ? tap_.get() : fd_.get(); }

  void send(uint8_t ttl) override {
    constexpr uint32_t kUdSendWithDefaultPartition = 0x6400'FFFF;
    // The TTL is copied into the PSN, which no switch hashes, so that the ICMP reply quotes it
    // back.
    const Packet packet{htonl(kUdSendWithDefaultPartition), htonl(flow_.dest_qpn), htonl(ttl),
                        htonl(DatagramPort::kQueueKey),     htonl(flow_.src_qpn),  0};
    ipv6_ ? set(IPPROTO_IPV6, IPV6_UNICAST_HOPS, ttl) : set(IPPROTO_IP, IP_TTL, ttl);
    // A packet that cannot be sent gets no answer, which is all that the caller needs to know.
    std::ignore = ::send(fd_.get(), packet.data(), sizeof(packet), 0);
  }

  std::optional<Answer> receive() override {
    while (const auto error = tap_ ? read_icmp_tap(tap_.get()) : read_error_queue()) {
      was_refused_ = was_refused_ || error->kind == IcmpError::Kind::refused;
      if (error->kind != IcmpError::Kind::expired) continue;
      const std::span reply(error->quoted);
      const size_t usual = kQuotedBytes - (ipv6_ ? kIpv6AndUdpBytes : kIpv4AndUdpBytes);
      const size_t extensions = error->quoted_bytes != 0 ? error->quoted_bytes : usual;
      Answer answer{.router = error->sender,
                    .port = incoming_port(reply.subspan(std::min(extensions, reply.size())))};
      // A router that quotes less may pad the rest with zeros.
      if (reply.size() > kAtQuotedTtl && reply[kAtQuotedTtl] != 0) answer.ttl = reply[kAtQuotedTtl];
      return answer;
    }
    return std::nullopt;
  }

  bool was_refused() override {
    while (receive()) continue;
    return std::exchange(was_refused_, false);
  }

 private:
  std::optional<IcmpError> read_error_queue() const {
    IcmpError error{.quoted = std::vector<uint8_t>(kLongestReply)};
    iovec data{error.quoted.data(), error.quoted.size()};
    alignas(cmsghdr) std::array<char, 256> control{};
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t bytes = recvmsg(fd_.get(), &message, MSG_ERRQUEUE);
    // A datagram would leave the socket readable for good.
    if (bytes < 0) return recv(fd_.get(), nullptr, 0, 0) < 0 ? std::nullopt : std::optional(error);
    error.quoted.resize(bytes);
    for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
         part = CMSG_NXTHDR(&message, part)) {
      if (part->cmsg_type != (ipv6_ ? IPV6_RECVERR : IP_RECVERR)) continue;
      struct {
        sock_extended_err error;
        Address offender;
      } report{};
      std::memcpy(&report, CMSG_DATA(part), std::min(sizeof(report), part->cmsg_len - CMSG_LEN(0)));
      if (report.error.ee_origin != (ipv6_ ? SO_EE_ORIGIN_ICMP6 : SO_EE_ORIGIN_ICMP)) continue;
      if (report.error.ee_errno == ECONNREFUSED) error.kind = IcmpError::Kind::refused;
      if (report.error.ee_type == (ipv6_ ? ICMP6_TIME_EXCEEDED : ICMP_TIME_EXCEEDED))
        error.kind = IcmpError::Kind::expired;
      std::array<char, INET6_ADDRSTRLEN> text{};
      ipv6_ ? inet_ntop(AF_INET6, &report.offender.v6.sin6_addr, text.data(), text.size())
            : inet_ntop(AF_INET, &report.offender.v4.sin_addr, text.data(), text.size());
      error.sender = text.data();
      error.quoted_bytes = report.error.ee_rfc4884.len;
    }
    return error;
  }

  Address address(const std::string& ip, uint16_t port) const {
    Address out{.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (!ipv6_) out.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    const int parsed = ipv6_ ? inet_pton(AF_INET6, ip.c_str(), &out.v6.sin6_addr)
                             : inet_pton(AF_INET, ip.c_str(), &out.v4.sin_addr);
    if (parsed != 1) throw OsError(EAFNOSUPPORT, "trace " + ip, "use one IP version on every host");
    return out;
  }

  void set(int level, int option, int value) const {
    require(setsockopt(fd_.get(), level, option, &value, sizeof(value)));
  }

  void require(int result) const {
    if (result >= 0) return;
    const int code = errno;
    throw OsError(code,
                  fmt::format("trace from {} port {} to {}", flow_.src, flow_.sport, flow_.dst),
                  code == EPERM ? "grant CAP_NET_RAW, which kernels before 5.7 ask for"
                                : "run in the network namespace of the device's interface");
  }

  FlowHeaders flow_;
  bool ipv6_;
  Fd fd_;
  Fd tap_;
  bool was_refused_ = false;
};

}  // namespace

std::unique_ptr<TracerouteSocket> open_traceroute_socket(const FlowHeaders& flow) {
  return std::make_unique<UdpTracerouteSocket>(flow);
}

}  // namespace graylink::verbs
