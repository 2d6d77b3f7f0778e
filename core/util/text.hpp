#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graylink {

// The longest name of a host, NIC, switch or port.
constexpr size_t kMaxNameBytes = 255;

// An IPv4 or IPv6 address in its one canonical spelling. An IPv4-mapped GID gives the IPv4 address.
std::optional<std::string> canonical_ip(std::string_view text);

// The form in which names are compared: trimmed and lower case, with addresses canonical.
std::string name_key(std::string_view name);

bool equal_ignoring_case(std::string_view a, std::string_view b);

// Orders names as people do: leaf2 before leaf10.
bool natural_less(std::string_view a, std::string_view b);

// Text that is safe on a terminal: controls, bidirectional overrides and bad UTF-8 become \xNN.
std::string printable(std::string_view text);

// Printable text in double quotes, shortened to fit in a message.
std::string quote(std::string_view text);

std::string format_microseconds(double us);                   // "8.1 µs", "2.0 ms"
std::string format_percent(double fraction);                  // "3.1%", "0.052%"
std::string format_count(uint64_t count);                     // "12,345"
std::string count_of(uint64_t count, std::string_view noun);  // "1 flow", "1,200 flows"

// "a, b, c and 9 more"
std::string list_some(const std::vector<std::string>& items, size_t most);

}  // namespace graylink
