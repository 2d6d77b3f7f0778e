#include "core/util/markup.hpp"

#include <algorithm>

namespace graylink {

std::string without_markup(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    if (text.starts_with("\x1b[")) {
      text.remove_prefix(std::min(text.find_first_not_of("0123456789;?", 2), text.size()));
      if (!text.empty() && text.front() != '\n') text.remove_prefix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      plain += ' ';
      text.remove_prefix(kNoBreakSpace.size());
    } else {
      const std::string_view run = text.substr(0, text.find_first_of("\x1b\xC2", 1));
      plain += run;
      text.remove_prefix(run.size());
    }
  }
  return plain;
}

}  // namespace graylink
