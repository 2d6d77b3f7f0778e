#include "postmortem/readers/pattern.hpp"

#include <stdexcept>

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "core/util/text.hpp"

namespace graylink::postmortem {

std::string Match::field(const std::string& name) const {
  if (groups_.empty()) return "";
  const auto group = regex_->NamedCapturingGroups().find(name);
  if (group == regex_->NamedCapturingGroups().end()) return "";
  // Two of them make up the name of a NIC.
  return std::string(groups_[group->second].substr(0, kMaxNameBytes / 2));
}

Pattern::Pattern(std::string_view spelled) {
  RE2::Options options(RE2::Latin1);
  options.set_case_sensitive(false);
  regex_ = std::make_shared<const RE2>(
      absl::StrReplaceAll({spelled.data(), spelled.size()},
                          {{" ", R"(\s+)"},
                           {"~", R"(\s*)"},
                           {"{host}", R"((?P<host>\w[\w.-]*))"},
                           {"{device}", R"((?P<device>\w[\w.-]*))"},
                           {"{rank}", R"((?P<rank>\d+))"},
                           {"{pci}", R"((?P<pci>[0-9a-f]+:[0-9a-f]+:[0-9a-f]+\.\d))"},
                           {"{address}", R"([0-9a-f]*[:.][0-9a-f:.]+)"}}),
      options);
  if (!regex_->ok()) throw std::logic_error(regex_->pattern() + ": " + regex_->error());
}

Match Pattern::find(std::string_view text) const {
  std::vector<re2::StringPiece> groups(1 + regex_->NumberOfCapturingGroups());
  Match match;
  match.regex_ = regex_.get();
  if (regex_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, groups.data(),
                    static_cast<int>(groups.size()))) {
    for (const re2::StringPiece& group : groups)
      match.groups_.emplace_back(group.data(), group.size());
  }
  return match;
}

}  // namespace graylink::postmortem
