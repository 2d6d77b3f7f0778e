#include "postmortem/readers/logs.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <re2/set.h>

#include "core/util/markup.hpp"
#include "core/util/text.hpp"
#include "postmortem/readers/origin.hpp"
#include "postmortem/readers/reader.hpp"

namespace graylink::postmortem {
namespace {

constexpr size_t kLongestLine = size_t{16} << 10;  // that is looked into
constexpr uint64_t kOpeningLines = 10'000;

// Every reader's wordings, as one automaton that passes over a line once.
struct Automaton {
  struct Entry {
    size_t reader = 0;
    int meaning = 0;
    Pattern pattern;
  };

  explicit Automaton(std::span<const std::unique_ptr<Reader>> readers)
      : set(prompt.regex().options(), RE2::UNANCHORED) {
    for (size_t reader = 0; reader < readers.size(); ++reader) {
      for (const Wording& it : readers[reader]->wordings())
        entries.push_back({reader, it.meaning, Pattern(it.pattern)});
    }
    for (const Entry& entry : entries) set.Add(entry.pattern.regex().pattern(), nullptr);
    set.Add(prompt.regex().pattern(), nullptr);
    if (!set.Compile()) throw std::bad_alloc();
  }

  // A shell's names the host of what follows.
  Pattern prompt{
      R"(^[>\s]*(?:\(\S+\) )?\[?[\w.-]+@{host}(?::\S*|\s\S+\])~[#$] (?:ssh (?:\w+@)?(?P<target>\w[\w.-]*))?)"};
  std::vector<Entry> entries;
  RE2::Set set;
};

}  // namespace

class Logs::Scan {
 public:
  explicit Scan(Account& account) : account_(account) {
    for (const auto make :
         {kernel_reader, transport_reader, process_reader, ras_reader, benchmark_reader})
      readers_.push_back(make(account));
    static const Automaton kAutomaton(readers_);
    automaton_ = &kAutomaton;
    seen_.resize(automaton_->entries.size() + 1);
  }

  Account& account() const { return account_; }

  void begin_file(const std::string& name) {
    account_.files.push_back({name});
    prompt_host_.clear();
  }

  bool take(std::string_view line, const Origin& known) {
    ++account_.files.back().lines;
    if (line.find('\x1b') != std::string_view::npos || line.find('\xC2') != std::string_view::npos)
      line = plain_ = without_markup(line);
    // Most lines have no wording, and that is quicker to learn than which one a line has.
    if (!automaton_->set.Match({line.data(), line.size()}, nullptr) ||
        !automaton_->set.Match({line.data(), line.size()}, &found_))
      return false;
    std::ranges::sort(found_);
    line = line.substr(0, kLongestLine);

    bool is_understood = false;
    std::optional<Origin> origin;
    std::optional<size_t> last_reader;
    for (const size_t id : found_) {
      const bool has_room = ++seen_[id] <= kMaxLines;
      if (id == automaton_->entries.size()) {
        if (has_room) take_prompt(line);
        continue;
      }
      const Automaton::Entry& entry = automaton_->entries[id];
      if (std::exchange(last_reader, entry.reader) == entry.reader || !has_room) continue;
      const Match match = entry.pattern.find(line);
      if (!match) continue;
      if (!origin) origin = origin_of(line, with_prompt(known));
      if (readers_[entry.reader]->take({line, match, entry.meaning, *origin,
                                        static_cast<uint32_t>(account_.files.size() - 1),
                                        account_.files.back().lines})) {
        is_understood = true;
        is_cut_short_ = is_cut_short_ || seen_[id] == kMaxLines;
      }
    }
    return is_understood;
  }

  void end_file() {
    for (const auto& reader : readers_) reader->end_file();
  }

  void finish() {
    for (const auto& reader : readers_) reader->end_all();
    settle_years(account_);
    if (is_cut_short_) {
      account_.notes.push_back(fmt::format("Only the first {} lines of each wording were read.",
                                           format_count(kMaxLines)));
    }
  }

 private:
  void take_prompt(std::string_view line) {
    const Match match = automaton_->prompt.find(line);
    prompt_host_ = match.field(match.field("target").empty() ? "host" : "target");
  }

  Origin with_prompt(Origin origin) const {
    if (!prompt_host_.empty()) origin.host = prompt_host_;
    return origin;
  }

  Account& account_;
  std::vector<std::unique_ptr<Reader>> readers_;
  const Automaton* automaton_ = nullptr;
  std::vector<uint64_t> seen_;  // lines, by wording
  std::vector<int> found_;
  std::string plain_;
  std::string prompt_host_;
  bool is_cut_short_ = false;
};

Logs::Logs(Account& account) : scan_(std::make_unique<Scan>(account)) {}
Logs::~Logs() = default;

bool Logs::read(LineReader& lines, const std::string& host) {
  begin_file(lines.name());
  const Origin known{.host = host};
  bool is_understood = false;
  while (const auto line = lines.next()) {
    // The log of a job that went well has nothing else to be known by.
    is_understood =
        read_line(*line, known) || is_understood ||
        (lines.line_number() < kOpeningLines && line->find("NCCL ") != std::string_view::npos);
  }
  end_file();
  if (is_understood) scan_->account().has_logs = true;
  return is_understood;
}

void Logs::begin_file(const std::string& name) {
  scan_->begin_file(name);
}

bool Logs::read_line(std::string_view line, const Origin& known) {
  return scan_->take(line, known);
}

void Logs::end_file() {
  scan_->end_file();
}

void Logs::finish() {
  scan_->finish();
}

}  // namespace graylink::postmortem
