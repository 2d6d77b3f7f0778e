#include "core/topology/merge/difference.hpp"

#include "core/util/text.hpp"

namespace graylink {

std::string_view to_string(Difference::Kind kind) {
  constexpr std::array<std::string_view, 4> kNames{"miscabled", "missing", "undeclared",
                                                   "conflicting"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string end_label(const Node& node, std::string_view port) {
  return node.is_nic() || port.empty() ? node.name : node.name + ":" + std::string(port);
}

std::vector<std::string> as_notes(std::span<const Difference> differences, size_t most) {
  std::vector<std::string> notes;
  for (const Difference& difference : differences) {
    if (notes.size() == most) {
      notes.push_back("The cabling differs in " +
                      count_of(differences.size() - most, "more place") +
                      "; `graylink topology --json` lists them all.");
      break;
    }
    notes.push_back(difference.text);
  }
  return notes;
}

}  // namespace graylink
