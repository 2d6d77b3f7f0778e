#include "wan/address.hpp"

#include <algorithm>
#include <cstring>

#include <absl/strings/numbers.h>
#include <arpa/inet.h>
#include <ifaddrs.h>

namespace graylink::wan {
namespace {

constexpr Address kMapped{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF}};
constexpr size_t kIpv4At = 12;

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  if (text.starts_with('[')) text = text.substr(1, text.find(']') - 1);
  if (std::ranges::count(text, ':') == 1) text = text.substr(0, text.find(':'));
  const std::string bare(text);
  Address address = kMapped;
  if (inet_pton(AF_INET, bare.c_str(), &address.bytes[kIpv4At]) == 1 ||
      inet_pton(AF_INET6, bare.c_str(), address.bytes.data()) == 1) {
    return address;
  }
  return std::nullopt;
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool is_ipv4 = Prefix::around(*this, 8 * kIpv4At).first == kMapped;
  inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &bytes.at(is_ipv4 ? kIpv4At : 0), text.data(),
            text.size());
  return text.data();
}

std::optional<Prefix> Prefix::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> address = Address::parse(text.substr(0, slash));
  const unsigned most = text.find(':') == std::string_view::npos ? 32 : 128;
  unsigned bits = most;
  if (slash != std::string_view::npos &&
      !absl::SimpleAtoi(std::string(text.substr(slash + 1)), &bits)) {
    return std::nullopt;
  }
  if (!address || bits > most) return std::nullopt;
  return around(*address, bits + 128 - most);
}

Prefix Prefix::around(Address address, unsigned bits) {
  for (unsigned byte = bits / 8; byte < address.bytes.size(); ++byte) {
    const unsigned mask = byte == bits / 8 ? 0xFF00U >> bits % 8 : 0;
    address.bytes.at(byte) = static_cast<uint8_t>(address.bytes.at(byte) & mask);
  }
  return {address, bits};
}

std::vector<Address> own_addresses() {
  std::vector<Address> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* it = list; it != nullptr; it = it->ifa_next) {
    const int family = it->ifa_addr != nullptr ? it->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET) {
      std::memcpy(&addresses.emplace_back(kMapped).bytes[kIpv4At],
                  &reinterpret_cast<const sockaddr_in*>(it->ifa_addr)->sin_addr, sizeof(in_addr));
    } else if (family == AF_INET6) {
      std::memcpy(addresses.emplace_back().bytes.data(),
                  &reinterpret_cast<const sockaddr_in6*>(it->ifa_addr)->sin6_addr,
                  sizeof(in6_addr));
    }
  }
  freeifaddrs(list);
  return addresses;
}

}  // namespace graylink::wan
