#include "core/topology/formats/lldp_table.hpp"

#include <algorithm>
#include <array>

#include "core/util/document.hpp"

namespace graylink {

std::optional<LldpTable> LldpTable::under(std::string_view titles) {
  // Without their blanks, and whether the neighbour and its port are the last two columns.
  constexpr auto kTitles = std::to_array<std::pair<std::string_view, bool>>({
      {"localportremotedeviceremoteportid", false},      // SONiC
      {"portneighbordeviceidneighborportid", false},     // EOS
      {"localportspeedmoderemotehostremoteport", true},  // net show lldp
      {"interfacespeedtyperemotehostremoteport", true},  // nv show interface lldp
  });
  std::string key = lower(titles.substr(0, 200));
  std::erase_if(key, [](char c) { return c == ' ' || c == '\t'; });
  const auto* known =
      std::ranges::find_if(kTitles, [&](const auto& it) { return key.starts_with(it.first); });
  return known == kTitles.end() ? std::nullopt : std::optional(LldpTable(known->second));
}

std::optional<LldpTable::Row> LldpTable::row(std::string_view line) const {
  std::vector<std::string_view> words;
  for (Scanner scanner(line); !scanner.rest().empty() && words.size() < 32;)
    words.push_back(scanner.word());
  // A port's name has a number in it. Its speed may be blank.
  if (words.size() < (is_neighbour_last_ ? 4U : 3U) ||
      words[0].find_first_of("0123456789") == std::string_view::npos ||
      words[0].find_first_of("#>$") != std::string_view::npos)
    return std::nullopt;
  if (is_neighbour_last_) return Row{words[0], words[words.size() - 2], words.back()};
  return Row{words[0], words[1], words[2], words.back()};
}

}  // namespace graylink
