#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "core/topology/cabling.hpp"
#include "core/util/document.hpp"
#include "core/util/text.hpp"

namespace graylink {

// Fills in a Cabling for a format that knows its devices by name, within the limits on size.
class CablingBuilder {
 public:
  CablingBuilder(const Document& document, Cabling::Basis basis)
      : cabling{.file = document.name, .basis = basis}, document_(document) {}

  // Finds or adds the device of this name, and keeps the strongest evidence of its role.
  Cabling::Index device(size_t line, std::string_view name, int switchness = 0) {
    const auto [entry, is_new] = by_name_.try_emplace(name_key(name), cabling.devices.size());
    if (is_new) cabling.devices.push_back({.name = document_.checked_name(line, name)});
    if (cabling.devices.size() > kMaxDevices) too_many(line, kMaxDevices, "hosts and switches");
    int& known = cabling.devices[entry->second].switchness;
    if (known == -switchness && std::abs(known) == Cabling::kStated) {
      document_.refuse(line, quote(name) + " is both a host and a switch; rename one of them");
    }
    if (std::abs(switchness) > std::abs(known)) known = switchness;
    return entry->second;
  }

  void cable(size_t line, Cabling::Cable cable) {
    for (Cabling::End* end : {&cable.a, &cable.b}) {
      if (!end->port.empty()) end->port = document_.checked_name(line, end->port);
    }
    cabling.cables.push_back(std::move(cable));
    if (cabling.cables.size() > kMaxCables) too_many(line, kMaxCables, "cables");
  }

  Cabling cabling;

 private:
  [[noreturn]] void too_many(size_t line, size_t most, const std::string& things) const {
    document_.refuse(line, "there are more than " + format_count(most) + " " + things +
                               "; give one fabric at a time");
  }

  const Document& document_;
  std::unordered_map<std::string, Cabling::Index> by_name_;
};

}  // namespace graylink
