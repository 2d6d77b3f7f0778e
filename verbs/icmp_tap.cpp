#include "verbs/icmp_tap.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include <arpa/inet.h>
#include <linux/filter.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip_icmp.h>
#include <netpacket/packet.h>

namespace graylink::verbs {
namespace {

// Offsets in an error whose own IPv4 header, and the one that it quotes, have no options.
constexpr uint32_t kAtProtocol = 9;
constexpr uint32_t kAtSender = 12;
constexpr uint32_t kAtIcmp = 20;
constexpr uint32_t kAtQuotedIp = 28;
constexpr uint32_t kAtQuotedUdp = 48;
constexpr uint32_t kAtQuotedPayload = 56;
constexpr uint32_t kLongestError = 1280;

}  // namespace

bool has_strict_rp_filter(const FlowHeaders& flow) {
  const auto mode_of = [](const std::string& interface) {
    int mode = 0;
    std::ifstream("/proc/sys/net/ipv4/conf/" + interface + "/rp_filter") >> mode;
    return mode;
  };
  return flow.dst.find(':') == std::string::npos && !flow.interface.empty() &&
         std::max(mode_of("all"), mode_of(flow.interface)) == 1;
}

Fd open_icmp_tap(const FlowHeaders& flow) {
  std::vector<sock_filter> filter;
  const auto require = [&](uint16_t size, uint32_t offset, uint32_t value) {
    filter.push_back({static_cast<uint16_t>(BPF_LD | BPF_ABS | size), 0, 0, offset});
    filter.push_back({BPF_JMP | BPF_JEQ, 1, 0, value});
    filter.push_back({BPF_RET, 0, 0, 0});
  };
  require(BPF_B, kAtProtocol, IPPROTO_ICMP);
  require(BPF_W, kAtQuotedIp + 12, ntohl(inet_addr(flow.src.c_str())));
  require(BPF_W, kAtQuotedIp + 16, ntohl(inet_addr(flow.dst.c_str())));
  require(BPF_H, kAtQuotedUdp, flow.sport);
  filter.push_back({BPF_RET, 0, 0, kLongestError});

  // It hears nothing until it is bound.
  Fd tap(socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  const sockaddr_ll place{.sll_family = AF_PACKET,
                          .sll_protocol = htons(ETHERTYPE_IP),
                          .sll_ifindex = static_cast<int>(if_nametoindex(flow.interface.c_str()))};
  if (!tap || setsockopt(tap.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) != 0 ||
      bind(tap.get(), reinterpret_cast<const sockaddr*>(&place), sizeof(place)) != 0)
    return {};
  return tap;
}

std::optional<IcmpError> read_icmp_tap(int fd) {
  std::array<uint8_t, kLongestError> packet{};
  const ssize_t size = recv(fd, packet.data(), packet.size(), 0);
  if (size < 0) return std::nullopt;
  IcmpError error;
  if (size < kAtQuotedPayload) return error;
  if (packet[kAtIcmp] == ICMP_TIME_EXCEEDED) error.kind = IcmpError::Kind::expired;
  if (packet[kAtIcmp] == ICMP_DEST_UNREACH && packet[kAtIcmp + 1] == ICMP_PORT_UNREACH)
    error.kind = IcmpError::Kind::refused;
  std::array<char, INET_ADDRSTRLEN> text{};
  error.sender = inet_ntop(AF_INET, &packet[kAtSender], text.data(), text.size());
  error.quoted.assign(packet.begin() + kAtQuotedPayload, packet.begin() + size);
  constexpr size_t kHeaders = kAtQuotedPayload - kAtQuotedIp;
  error.quoted_bytes = std::max(size_t{4} * packet[kAtIcmp + 5], kHeaders) - kHeaders;
  return error;
}

}  // namespace graylink::verbs
