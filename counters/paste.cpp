#include "counters/paste.hpp"

#include <algorithm>
#include <span>

#include "core/util/markup.hpp"
#include "core/util/text.hpp"
#include "core/util/time_text.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
constexpr size_t kLongestInterface = 15;

bool is_name(std::string_view word, size_t longest) {
  return !word.empty() && word.size() <= longest && !word.starts_with('-') &&
         word.find_first_not_of(kNameCharacters) == std::string_view::npos;
}

// Parses "root@gpu3:~#", "[root@gpu3 ~]$" or "gpu3:~ #". A mail address has no $ or # after it.
std::string host_in_prompt(std::string_view line) {
  const std::string_view prompt = line.substr(0, line.find_first_of("$#%"));
  if (prompt.size() == line.size()) return "";
  const size_t at = prompt.find('@');
  const std::string_view rest = prompt.substr(at + 1);
  const std::string_view host = rest.substr(0, rest.find_first_not_of(kNameCharacters));
  const std::string_view after = rest.substr(host.size());
  const bool prompt_like =
      at != std::string_view::npos ? split(prompt).size() <= 3 : after.starts_with(":~");
  return prompt_like && is_name(host, kMaxNameBytes) ? std::string(host) : "";
}

// `words` follow "ethtool". Prose that only mentions the tool has no option among them.
std::string interface_among(std::span<const std::string_view> arguments) {
  bool has_option = false;
  for (const std::string_view word : arguments) {
    if (!word.starts_with('-')) {
      return has_option && is_name(word, kLongestInterface) ? std::string(word) : "";
    }
    has_option = true;
  }
  return "";
}

}  // namespace

std::string cleaned(std::string_view line) {
  std::string clean = without_markup(line);
  return std::string(trim(clean.erase(0, clean.find_first_not_of("> \t"))));
}

std::string_view take_host_prefix(std::string_view& line) {
  const size_t colon = line.find(": ");
  if (colon == std::string_view::npos) return {};
  const std::string_view host = line.substr(0, colon);
  const std::string_view rest = trim(line.substr(colon + 1));
  const bool is_output = (rest.find(':') != std::string_view::npos && !leading_number(rest)) ||
                         matches("link */#*", rest) || matches("CA '*'", rest) ||
                         matches("* Info", rest);
  if (!is_output || !is_name(host, kMaxNameBytes) || time_in(rest) || command_in(rest)) return {};
  line = rest;
  return host;
}

std::optional<CommandLine> command_in(std::string_view line) {
  if (!matches("*ethtool*", line) && line.find_first_of("$#%") == std::string_view::npos) {
    return std::nullopt;
  }
  CommandLine command{.host = host_in_prompt(line)};
  bool found = !command.host.empty() || line.starts_with("$ ");
  const std::vector<std::string_view> words = split(line, " \t`'\"|;:$#");
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "ssh" && i + 1 < words.size()) {
      const std::string_view target = words[i + 1].substr(words[i + 1].find('@') + 1);
      command.host = is_name(target, kMaxNameBytes) ? target : "";
    }
    if (!matches("ethtool", words[i]) && !words[i].ends_with("/ethtool")) continue;
    command.interface = interface_among(std::span(words).subspan(i + 1));
    return command;
  }
  return found ? std::optional(command) : std::nullopt;
}

std::optional<double> time_in(std::string_view line) {
  constexpr size_t kLongestDate = 48;
  if (line.size() > kLongestDate) return std::nullopt;
  if (matches("#", line) || matches("#.#", line)) {  // date +%s
    const double seconds = leading_number(line).value_or(0);
    return seconds >= 1e9 && seconds < 1e10 ? std::optional(seconds) : std::nullopt;
  }
  return parse_printed_date(line);
}

}  // namespace graylink::counters
