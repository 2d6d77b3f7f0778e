#include "verbs/icmp_extensions.hpp"

#include <algorithm>
#include <array>

#include <arpa/inet.h>

namespace graylink::verbs {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr size_t kHeaderBytes = 4;  // of the extensions, of each object, and of an address
constexpr uint8_t kVersion = 2;
constexpr uint8_t kInterfaceClass = 2;

// An object's type is a role in its top two bits, and flags for the parts that follow, in order.
enum Role : uint8_t { incoming, member_of_incoming };
constexpr uint8_t kHasIndex = 8;
constexpr uint8_t kHasAddress = 4;
constexpr uint8_t kHasName = 2;

uint32_t number_in(Bytes bytes) {
  uint32_t number = 0;
  for (const uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

bool is_intact(Bytes bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  return number_in(bytes.subspan(2, 2)) == 0 || sum % 0xFFFF == 0;  // the checksum is optional
}

std::string port_in(uint8_t type, Bytes rest) {
  std::string port;
  if ((type & kHasIndex) != 0) {
    if (rest.size() < 4) return "";
    port = "ifIndex " + std::to_string(number_in(rest.first(4)));
    rest = rest.subspan(4);
  }
  if ((type & kHasAddress) != 0) {
    const uint32_t family = rest.size() < kHeaderBytes ? 0 : number_in(rest.first(2));
    const size_t size = kHeaderBytes + (family == 1 ? 4 : 16);
    if ((family != 1 && family != 2) || rest.size() < size) return "";
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(family == 1 ? AF_INET : AF_INET6, &rest[kHeaderBytes], text.data(), text.size());
    port = text.data();
    rest = rest.subspan(size);
  }
  if ((type & kHasName) == 0) return port;
  if (rest.empty() || rest[0] == 0 || rest[0] > rest.size()) return "";
  const Bytes padded = rest.subspan(1, rest[0] - 1U);
  const std::string name(padded.begin(), std::ranges::find(padded, 0));
  return name.empty() ? port : name;
}

}  // namespace

std::string incoming_port(Bytes extensions) {
  if (extensions.size() < kHeaderBytes || extensions[0] >> 4 != kVersion || !is_intact(extensions))
    return "";
  std::array<std::string, 2> by_role;
  for (Bytes rest = extensions.subspan(kHeaderBytes); rest.size() >= kHeaderBytes;) {
    const size_t size = number_in(rest.first(2));
    if (size < kHeaderBytes || size > rest.size()) return "";
    const size_t role = rest[3] >> 6;
    if (rest[2] == kInterfaceClass && role < by_role.size())
      by_role.at(role) = port_in(rest[3], rest.subspan(kHeaderBytes, size - kHeaderBytes));
    rest = rest.subspan(size);
  }
  return by_role[by_role[member_of_incoming].empty() ? incoming : member_of_incoming];
}

}  // namespace graylink::verbs
