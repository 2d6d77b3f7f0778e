#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graylink::wan {

// IPv6, or IPv4 mapped into it.
struct Address {
  std::array<uint8_t, 16> bytes{};

  // It may have a port after it, as logs write it.
  static std::optional<Address> parse(std::string_view text);

  std::string text() const;
  auto operator<=>(const Address&) const = default;
};

struct Prefix {
  Address first;
  unsigned bits = 128;

  // "10.1.0.0/16", or one address.
  static std::optional<Prefix> parse(std::string_view text);
  static Prefix around(Address address, unsigned bits);

  auto operator<=>(const Prefix&) const = default;
};

// Those of this network namespace.
std::vector<Address> own_addresses();

}  // namespace graylink::wan
