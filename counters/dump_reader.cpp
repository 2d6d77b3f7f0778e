#include "counters/dump_reader.hpp"

#include <algorithm>
#include <sstream>

#include "core/util/json_reader.hpp"
#include "counters/dump_sections.hpp"
#include "counters/ib_dumps.hpp"
#include "counters/paste.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

// Both tools print an array of objects. A prompt and bnxt_en's names start with a bracket too.
bool starts_json(std::string_view line) {
  return line.starts_with('[') && (line.size() == 1 || trim(line.substr(1)).starts_with('{'));
}

bool starts_mlxlink_json(std::string_view line) {
  return line == "{" || matches(R"({*"result"*"output"*)", line);
}

// "name: number" lines alone prove nothing, since many files have one like "max_nodes: 4".
bool is_unmistakable(const Dump& dump) {
  return dump.titled || !dump.reading.layout || !dump.reading.layout->terms.empty();
}

class DumpParser {
 public:
  explicit DumpParser(LineReader& lines) : lines_(lines), file_{.name = lines.name()} {}

  // The next line that holds anything.
  std::optional<std::string> next() {
    while (const auto line = next_raw()) {
      if (std::string clean = cleaned(*line); !clean.empty()) return clean;
    }
    return std::nullopt;
  }

  void take(std::string_view line) {
    if (subnet_.take(line, t_)) return;
    if (starts_json(line) || starts_mlxlink_json(line)) {
      take_json(std::string(line));
    } else if (const auto t = time_in(line)) {
      t_ = t;
      for (auto& [host, sections] : by_host_) sections.set_time(*t);
    } else {
      const std::string_view host = take_host_prefix(line);
      sections_of(host).take(line);
    }
  }

  bool is_of_a_subnet() const { return subnet_.has_begun(); }

  DumpFile finish() {
    subnet_.close();
    for (auto& [host, sections] : by_host_) sections.close();
    return std::move(file_);
  }

 private:
  std::optional<std::string_view> next_raw() {
    const auto line = lines_.next();
    bytes_ += line.value_or("").size() + 1;
    if (bytes_ > kMaxDumpFileBytes || by_host_.size() > kMaxDumpsInFile) {
      throw Error("{}:{}: a file of dumps may hold {} MiB, from {} hosts; split it", lines_.name(),
                  lines_.line_number(), kMaxDumpFileBytes >> 20, kMaxDumpsInFile);
    }
    return line;
  }

  // The lines of several hosts may be interleaved.
  DumpSections& sections_of(std::string_view host) {
    auto [entry, added] = by_host_.try_emplace(std::string(host), lines_, std::string(host), file_);
    if (added && t_) entry->second.set_time(*t_);
    return entry->second;
  }

  void take_json(std::string text) {
    const uint64_t first_line = lines_.line_number();
    // No tool has an unpaired bracket in a name.
    const char open = text.front();
    const char close = open == '[' ? ']' : '}';
    const auto opened = [&](std::string_view part) {
      return std::ranges::count(part, open) - std::ranges::count(part, close);
    };
    for (ptrdiff_t depth = opened(text); depth > 0;) {
      const auto line = next_raw();
      if (!line) break;
      const std::string clean = cleaned(*line);
      depth += opened(clean);
      text += '\n' + clean;
    }
    try {
      // A prompt follows on the same line if the tool ended with no newline.
      text.resize(std::min(text.rfind(close), text.size() - 1) + 1);
      if (open == '[') {
        sections_of("").take_json(text);
      } else {
        for (const std::string& line : lines_of_mlxlink_json(text)) sections_of("").take(line);
      }
    } catch (const JsonSyntaxError& error) {
      throw Error("{}:{}: {}", lines_.name(), first_line + error.line - 1, error.what());
    } catch (const Error& error) {
      throw Error("{}:{}: {}", lines_.name(), first_line, error.what());
    }
  }

  LineReader& lines_;
  DumpFile file_;
  IbDumps subnet_{lines_, file_};
  size_t bytes_ = 0;
  std::optional<double> t_;
  std::map<std::string, DumpSections> by_host_;
};

}  // namespace

DumpFile read_dumps(LineReader& lines) {
  DumpParser parser(lines);
  while (const auto line = parser.next()) parser.take(*line);
  DumpFile file = parser.finish();
  if (file.dumps.empty() && file.surveys.empty()) {
    throw Error(
        "{}: it holds no counters; give the output of `ethtool -S`, `ethtool -m`, "
        "`ethtool -I --show-fec`, `rdma statistic`, `perfquery`, `ibqueryerrors`, `mlxlink`, "
        "`ibstat`, "
        "node_exporter or a switch's `show interfaces counters`",
        lines.name());
  }
  return file;
}

bool looks_like_dump(std::string_view start) {
  std::stringbuf buffer{std::string(start)};
  LineReader lines(buffer, "");
  DumpParser parser(lines);
  bool in_array = false;
  try {
    while (const auto line = parser.next()) {
      in_array = in_array || starts_json(*line);
      if (in_array && matches("*\"ifname\"*", *line)) return true;
      if (in_array) continue;
      if (line->starts_with('{'))
        return starts_mlxlink_json(*line) && matches("*\"Operational Info\"*", start);
      if (line->starts_with("# HELP node_")) return true;  // its RDMA ports may come much later
      parser.take(*line);
    }
    const DumpFile file = parser.finish();
    return !file.surveys.empty() || std::ranges::any_of(file.dumps, is_unmistakable);
  } catch (const Error&) {
    return parser.is_of_a_subnet();  // it was cut short here, or reading it will say what is wrong
  }
}

}  // namespace graylink::counters
