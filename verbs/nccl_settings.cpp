#include "verbs/nccl_settings.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>

#include "base/environment.hpp"

namespace graylink::verbs {
namespace {

constexpr size_t kMaxConfBytes = size_t{1} << 20;
constexpr std::array kNcclNames{"NCCL_IB_TC",       "NCCL_IB_SL",          "NCCL_IB_HCA",
                                "NCCL_IB_PKEY",     "NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE",
                                "NCCL_IB_GID_INDEX"};

bool is_in_range(const std::string& ip, int family, const std::string& range) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(range, '/');
  std::array<uint8_t, 16> address{};
  std::array<uint8_t, 16> prefix{};
  size_t bits = 0;
  if (inet_pton(family, ip.c_str(), address.data()) != 1) return false;
  if (inet_pton(family, parts.first.c_str(), prefix.data()) != 1 ||
      !absl::SimpleAtoi(parts.second, &bits) || bits > (family == AF_INET ? 32U : 128U))
    return true;  // NCCL ignores such a range
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((address.at(bit / 8) ^ prefix.at(bit / 8)) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

}  // namespace

NcclSettings NcclSettings::of_this_process() {
  NcclSettings settings;
  for (const char* name : kNcclNames) {
    if (const std::string value = environment(name); !value.empty())
      settings.settings_[name] = {value, "the environment"};
  }
  const std::string own = environment("NCCL_CONF_FILE");
  for (const std::string& path :
       {own.empty() ? environment("HOME") + "/.nccl.conf" : own, std::string("/etc/nccl.conf")}) {
    std::string text(kMaxConfBytes, '\0');
    text.resize(std::ifstream(path).read(text.data(), std::ssize(text)).gcount());
    settings.add(text, path);
  }
  return settings;
}

// NCCL takes a name exactly as it is written, so `export NAME=` and `NAME =` set nothing.
void NcclSettings::add(const std::string& text, const std::string& source) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits('=', 1));
    absl::StripTrailingAsciiWhitespace(&parts.second);
    if (std::ranges::count(kNcclNames, parts.first) > 0)
      settings_.try_emplace(parts.first, Setting{parts.second, source});
  }
}

std::string NcclSettings::text(const std::string& name) const {
  return settings_.contains(name) ? settings_.at(name).text : "";
}

std::string NcclSettings::source_of(const std::string& name) const {
  return settings_.contains(name) ? settings_.at(name).source : "";
}

std::optional<uint32_t> NcclSettings::number(const std::string& name, uint32_t most) const {
  const std::string digits = text(name);
  char* end = nullptr;
  const long long value = std::strtoll(digits.c_str(), &end, 0);
  if (end == digits.c_str() || value < 0 || value > most) return std::nullopt;
  return static_cast<uint32_t>(value);
}

// A list of NAME[:PORT]. A leading ^ excludes them, and without a leading = each name is a prefix.
bool NcclSettings::uses_port(const std::string& device, unsigned number) const {
  const std::string setting = text("NCCL_IB_HCA");
  absl::string_view list = setting;
  const bool excludes = absl::ConsumePrefix(&list, "^");
  const bool is_exact = absl::ConsumePrefix(&list, "=");
  const std::vector<std::string> entries = absl::StrSplit(list, ',', absl::SkipEmpty());
  const auto names_it = [&](const std::string& entry) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(entry, ':');
    return (is_exact ? device == parts.first : device.starts_with(parts.first)) &&
           (parts.second.empty() || parts.second == std::to_string(number));
  };
  return entries.empty() || std::ranges::any_of(entries, names_it) != excludes;
}

bool NcclSettings::prefers_address(const std::string& ip) const {
  return is_in_range(ip, text("NCCL_IB_ADDR_FAMILY") == "AF_INET6" ? AF_INET6 : AF_INET,
                     text("NCCL_IB_ADDR_RANGE"));
}

}  // namespace graylink::verbs
