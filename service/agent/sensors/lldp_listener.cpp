#include "service/agent/sensors/lldp_listener.hpp"

#include <array>

#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include "base/os_error.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

constexpr uint16_t kLldpEtherType = 0x88CC;
constexpr size_t kMaxFramesPerRead = 256;

// IEEE 802.1AB.
enum class Tlv : uint8_t {
  end = 0,
  chassis = 1,
  port = 2,
  lifetime = 3,
  description = 4,
  name = 5,
  capabilities = 7,
  address = 8,
};

using TlvValue = std::span<const uint8_t>;

std::string text_of_tlv(TlvValue value) {
  return printable(std::string(value.begin(), value.end()));
}

// An id begins with its subtype.
std::string id_line(TlvValue value, uint8_t mac_subtype, std::string_view otherwise) {
  if (value.front() == mac_subtype)
    return fmt::format("mac={:02x}", fmt::join(value.subspan(1), ":"));
  return fmt::format("{}={}", otherwise, text_of_tlv(value.subspan(1)));
}

std::string line_of_tlv(Tlv type, TlvValue value) {
  constexpr uint8_t kInterfaceName = 5;
  constexpr uint8_t kBridgeOrRouter = 0x14;
  if (type == Tlv::chassis) return "chassis." + id_line(value, 4, "local");
  if (type == Tlv::port)
    return "port." + id_line(value, 3, value.front() == kInterfaceName ? "ifname" : "local");
  if (type == Tlv::description) return "port.descr=" + text_of_tlv(value);
  if (type == Tlv::name) return "chassis.name=" + text_of_tlv(value);
  if (type == Tlv::capabilities && value.size() == 4 && (value[3] & kBridgeOrRouter) != 0)
    return "chassis.Bridge.enabled=on";
  if (type == Tlv::address && value.size() >= 6 && value[0] == 5 && value[1] == 1)
    return fmt::format("chassis.mgmt-ip={}", fmt::join(value.subspan(2, 4), "."));
  return "";
}

Fd open_lldp_socket(uint16_t protocol) {
  return Fd(socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, htons(protocol)));
}

}  // namespace

LldpAdvert read_lldp_frame(std::span<const uint8_t> frame, const std::string& interface) {
  LldpAdvert advert{fmt::format("lldp.{}.via=LLDP\n", interface)};
  while (frame.size() >= 2) {
    const auto type = static_cast<Tlv>(frame[0] >> 1);
    const size_t length = (frame[0] & 1U) << 8 | frame[1];
    if (type == Tlv::end) break;
    if (length > frame.size() - 2) return {};
    const TlvValue value = frame.subspan(2, length);
    frame = frame.subspan(2 + length);
    if (type == Tlv::lifetime && length == 2)
      advert.lifetime = std::chrono::seconds(value[0] << 8 | value[1]);
    if (const std::string line = value.empty() ? "" : line_of_tlv(type, value); !line.empty())
      advert.lines += fmt::format("lldp.{}.{}\n", interface, line);
  }
  return advert;
}

bool LldpListener::is_allowed() {
  return static_cast<bool>(open_lldp_socket(0));
}

LldpListener::LldpListener() : socket_(open_lldp_socket(kLldpEtherType)) {
  const int on = 1;  // a bond's frames are then those of its members
  if (!socket_ || setsockopt(socket_.get(), SOL_PACKET, PACKET_ORIGDEV, &on, sizeof(on)) != 0)
    throw OsError(errno, "listen for LLDP", "grant CAP_NET_RAW, or give --no-collector.lldp");
}

void LldpListener::join(const std::string& interface) {
  const unsigned index = if_nametoindex(interface.c_str());
  if (index == 0 || !joined_.insert(index).second) return;
  const packet_mreq group{
      static_cast<int>(index), PACKET_MR_MULTICAST, 6, {0x01, 0x80, 0xC2, 0, 0, 0x0E}};
  std::ignore = setsockopt(socket_.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &group, sizeof(group));
}

std::string LldpListener::read(std::chrono::steady_clock::time_point now) {
  for (size_t count = 0; count < kMaxFramesPerRead; ++count) {
    std::array<uint8_t, 1500> frame{};
    sockaddr_ll from{};
    socklen_t size = sizeof(from);
    const ssize_t bytes = recvfrom(socket_.get(), frame.data(), frame.size(), 0,
                                   reinterpret_cast<sockaddr*>(&from), &size);
    if (bytes < 0) break;
    std::array<char, IF_NAMESIZE> name{};
    if (if_indextoname(from.sll_ifindex, name.data()) == nullptr) continue;
    const LldpAdvert advert = read_lldp_frame(std::span(frame).first(bytes), name.data());
    if (!advert.lines.empty()) heard_[from.sll_ifindex] = {advert.lines, now + advert.lifetime};
  }
  std::erase_if(heard_, [&](const auto& it) { return it.second.expires <= now; });
  std::string lines;
  for (const auto& [index, heard] : heard_) lines += heard.lines;
  return lines;
}

}  // namespace graylink::service
