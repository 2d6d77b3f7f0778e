#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/util/line_reader.hpp"

// What the readers of topology files share.
namespace graylink {

constexpr size_t kMaxDevices = size_t{1} << 18;
constexpr size_t kMaxCables = size_t{1} << 20;
constexpr size_t kMaxPorts = 4096;  // of the smaller of the two nodes that a cable joins

// A whole file as UTF-8, each line ending in LF.
struct Document {
  std::string name;
  std::string text;

  static Document read(LineReader& lines);

  // Calls `visit` with each line, trimmed, and its number.
  template <class Visit>
  void for_each_line(Visit visit) const;

  // Throws "FILE:LINE: PROBLEM", or "FILE: PROBLEM" for line 0.
  [[noreturn]] void refuse(size_t line, std::string_view problem) const;

  // A name from that line, once it is known to be neither empty nor too long.
  std::string checked_name(size_t line, std::string_view spelled) const;
};

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
bool contains(std::string_view text, std::string_view part);
bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

// Takes the text up to the first of `delimiters`, and drops that.
std::string_view take_until(std::string_view& text, std::string_view delimiters);

// The runs of letters and the runs of digits, in lower case: "GPU-01a" is gpu, 01 and a.
std::vector<std::string> words_of(std::string_view text);

// Reads a line from left to right. Each step passes over blanks, and takes nothing if it fails.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool skip(std::string_view literal);       // in any case
  bool skip_past(std::string_view literal);  // wherever it next comes
  std::string_view word();
  std::optional<unsigned> whole();
  std::optional<float> decimal();
  std::optional<std::string> guid();  // hexadecimal, with or without 0x
  std::optional<std::string_view> between(char open, char close);

  std::string_view rest() const { return trim(rest_); }

 private:
  std::string_view rest_;
};

template <class Visit>
void Document::for_each_line(Visit visit) const {
  std::string_view rest = text;
  for (size_t number = 1; !rest.empty(); ++number) visit(trim(take_until(rest, "\n")), number);
}

}  // namespace graylink
