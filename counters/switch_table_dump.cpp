// The tables of counters that SONiC, Cumulus Linux and EOS print, with a row for each port.
#include <algorithm>

#include "core/util/document.hpp"
#include "counters/dump_formats.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr size_t kMaxColumns = 64;

// Several tables make up one dump, as EOS prints what came in and what went out apart.
class SwitchTable final : public DumpFormat {
 public:
  using DumpFormat::DumpFormat;

  bool take(std::string_view line, const Dump& context) override {
    if (const size_t sign = line.find_first_of("#>");
        sign != std::string_view::npos && line.find(' ') > sign &&
        matches("sh* *", trim(line.substr(sign + 1)))) {
      eos_host_ = line.substr(0, std::min(sign, line.find('(')));
      return true;
    }
    std::vector<std::string_view> words = split(line, " \t|");
    if (words.size() < 2 || words.size() > kMaxColumns) return false;
    if (take_titles(words)) return true;
    std::erase_if(words,
                  [](std::string_view it) { return matches("*B/s", it) && !leading_number(it); });
    if (words.size() != titles_.size() + 1 || !matches("*#", words[0])) return false;
    take_row(words, eos_host_.empty() ? context.host : eos_host_, context.t);
    return true;
  }

  void close() override {
    titles_.clear();
    for (auto& [key, port] : std::exchange(ports_, {})) end_port(port);
  }

 private:
  struct Port {
    Dump dump;
    Counts counts;
  };

  bool take_titles(std::span<const std::string_view> words) {
    if (!is_one_of(lower(words[0]), {"iface", "port", "interface"})) return false;
    // "Port Rx  PFC0  PFC1"
    const bool has_side = is_one_of(lower(words[1]), {"rx", "tx"}) && matches("PFC#", words.back());
    std::vector<std::string> titles;
    for (const std::string_view word : words.subspan(has_side ? 2 : 1))
      titles.push_back((has_side ? std::string(words[1]) + '_' : "") + std::string(word));
    if (Layout::of(Source::switch_table, titles)->terms.empty()) return false;
    titles_ = std::move(titles);
    return true;
  }

  void take_row(std::span<const std::string_view> words, const std::string& host,
                std::optional<double> t) {
    Port& port = ports_[{host, std::string(words[0])}];
    for (size_t i = 0; i < titles_.size(); ++i) {
      std::string digits(words[i + 1]);
      std::erase(digits, ',');
      const auto count = whole_number(digits);
      if (count && std::ranges::count(port.counts, titles_[i], &Counts::value_type::first) > 0)
        end_port(port);
      if (count && !is_one_of(lower(titles_[i]), {"mtu", "met"}))
        port.counts.emplace_back(titles_[i], *count);
    }
    port.dump = {.device = host, .interface = std::string(words[0]), .t = t, .of_switch = true};
  }

  void end_port(Port& port) {
    if (!port.counts.empty()) add(port.dump, Source::switch_table, std::exchange(port.counts, {}));
  }

  std::string eos_host_;
  std::vector<std::string> titles_;
  std::map<std::pair<std::string, std::string>, Port> ports_;
};

}  // namespace

std::unique_ptr<DumpFormat> switch_table_format(const LineReader& lines, DumpFile& file) {
  return std::make_unique<SwitchTable>(lines, file);
}

}  // namespace graylink::counters
