#include "core/util/line_reader.hpp"

#include <algorithm>

#include "core/util/error.hpp"

namespace graylink {
namespace {

constexpr size_t kChunkBytes = size_t{64} * 1024;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view kBlanks = " \t\f\v\x1A";  // the last is DOS's end-of-file mark
  const size_t first = line.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return line.substr(first, line.find_last_not_of(kBlanks) - first + 1);
}

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int tail = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>(0xFF80U >> tail | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

LineReader::LineReader(std::streambuf& input, std::string name)
    : input_(input), name_(std::move(name)) {}

std::optional<std::string_view> LineReader::next() {
  const auto line = next_with_blanks();
  return line ? std::optional(trimmed(*line)) : std::nullopt;
}

std::optional<std::string_view> LineReader::next_with_blanks() {
  if (after_carriage_return_ && (start_ < text_.size() || fill()) && text_[start_] == '\n') {
    ++start_;
  }
  size_t length = 0;
  do {
    const std::string_view rest = std::string_view(text_).substr(start_ + length);
    length +=
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
    if (length > kMaxLineBytes) {
      throw Error("{}:{}: the line is longer than {} MiB; check that this is the right file", name_,
                  line_number_ + 1, kMaxLineBytes >> 20);
    }
    unterminated_ = start_ + length == text_.size();
  } while (unterminated_ && fill());
  if (unterminated_ && length == 0) return std::nullopt;

  std::string_view line = std::string_view(text_).substr(start_, length);
  after_carriage_return_ = !unterminated_ && text_[start_ + length] == '\r';
  start_ += length + (unterminated_ ? 0 : 1);
  ++line_number_;
  // On any line, because files that were joined keep their marks.
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

bool LineReader::fill() {
  text_.erase(0, std::exchange(start_, 0));
  std::string chunk(kChunkBytes, '\0');
  chunk.resize(input_.sgetn(chunk.data(), kChunkBytes));
  if (encoding_ == Encoding::undetected) {
    encoding_ = Encoding::utf8;
    if (chunk.starts_with("\xFF\xFE")) encoding_ = Encoding::utf16_little;
    if (chunk.starts_with("\xFE\xFF")) encoding_ = Encoding::utf16_big;
  }
  const size_t before = text_.size();
  if (encoding_ == Encoding::utf8) {
    text_ += chunk;
  } else {
    append_utf16(chunk);
  }
  return text_.size() > before;
}

void LineReader::append_utf16(std::string_view bytes) {
  const size_t high = encoding_ == Encoding::utf16_big ? 0 : 1;
  for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
    const uint32_t unit =
        static_cast<uint8_t>(bytes[high]) << 8 | static_cast<uint8_t>(bytes[1 - high]);
    const uint32_t previous = std::exchange(high_surrogate_, unit >> 10 == 0x36 ? unit : 0);
    if (high_surrogate_ != 0) continue;
    const bool pair = previous != 0 && unit >> 10 == 0x37;
    append_utf8(text_, pair ? 0x10000 + ((previous & 0x3FF) << 10 | (unit & 0x3FF)) : unit);
  }
}

bool is_paste_trailer(std::string_view line) {
  if (line == "```") return true;
  return !line.empty() && std::string_view("$#%>").find(line.back()) != std::string_view::npos &&
         line.find_first_of("{\"") == std::string_view::npos;
}

}  // namespace graylink
