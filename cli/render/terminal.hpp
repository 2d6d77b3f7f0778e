#pragma once

#include <string>
#include <string_view>
#include <vector>

// Lays out text for a terminal. Whatever is passed in is made printable first.
namespace graylink::cli {

enum class Tone { plain, strong, faint, good, warning, bad };

struct Span {
  std::string text;
  Tone tone = Tone::plain;
};

using Cell = std::vector<Span>;
using Row = std::vector<Cell>;

class Page {
 public:
  Page(bool colour, size_t width) : colour_(colour), width_(width) {}

  // A page for standard output: coloured on a terminal unless NO_COLOR is set.
  static Page for_stdout();

  void blank_line() { text_ += '\n'; }
  void heading(std::string_view text);

  // One line that is never wrapped, so that grep and log viewers keep it whole.
  void line(std::string_view text, Tone tone = Tone::plain);

  // A wrapped paragraph whose first line starts with `bullet`.
  void item(std::string_view bullet, std::string_view text, Tone tone = Tone::plain);

  // Rows with their columns aligned.
  void table(const std::vector<Row>& rows);

  const std::string& text() const { return text_; }

 private:
  void append(std::string_view text, Tone tone);

  bool colour_;
  size_t width_;
  std::string text_;
};

}  // namespace graylink::cli
