#include "cli/render/terminal.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

size_t columns_of(std::string_view text) {
  return std::ranges::count_if(printable(text), [](char c) { return (c & 0xC0) != 0x80; });
}

size_t columns_of(const Cell& cell) {
  size_t columns = 0;
  for (const Span& span : cell) columns += columns_of(span.text);
  return columns;
}

}  // namespace

Page Page::for_stdout() {
  constexpr size_t kWidest = 100;
  winsize size{};
  const bool terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
  const bool can_colour =
      (terminal && environment("TERM") != "dumb") || environment("CLICOLOR_FORCE") == "1";
  return {can_colour && environment("NO_COLOR").empty(),
          size.ws_col >= 40 ? std::min<size_t>(size.ws_col, kWidest) : kWidest};
}

void Page::append(std::string_view text, Tone tone) {
  constexpr std::array kCodes{"", "\x1b[1m", "\x1b[2m", "\x1b[32m", "\x1b[1;33m", "\x1b[1;31m"};
  const bool coloured = colour_ && tone != Tone::plain;
  if (coloured) text_ += kCodes.at(static_cast<size_t>(tone));
  text_ += printable(text);
  if (coloured) text_ += "\x1b[0m";
}

void Page::heading(std::string_view text) {
  blank_line();
  line(text, Tone::strong);
}

void Page::line(std::string_view text, Tone tone) {
  append(text, tone);
  text_ += '\n';
}

void Page::item(std::string_view bullet, std::string_view text, Tone tone) {
  const size_t indent = columns_of(bullet);
  std::string current(bullet);
  bool empty = true;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (!empty && columns_of(current) + 1 + columns_of(word) > width_) {
      line(current, tone);
      current.assign(indent, ' ');
      empty = true;
    }
    if (!std::exchange(empty, false)) current += ' ';
    current += word;
  }
  line(current, tone);
}

void Page::table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], columns_of(row[i]));
  }
  for (const Row& row : rows) {
    size_t gap = 2;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].empty()) text_.append(std::exchange(gap, 0), ' ');
      for (const Span& span : row[i]) append(span.text, span.tone);
      gap += widths[i] - columns_of(row[i]) + 3;
    }
    text_ += '\n';
  }
}

}  // namespace graylink::cli
