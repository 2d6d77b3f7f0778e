#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "postmortem/readers/account.hpp"
#include "postmortem/readers/pattern.hpp"

namespace graylink::postmortem {

// One way in which a program says something. The meaning is a value of the reader's own enum.
struct Wording {
  template <class Meaning>
  constexpr Wording(Meaning means, std::string_view spelled)
      : meaning(static_cast<int>(means)), pattern(spelled) {}

  int meaning;
  std::string_view pattern;  // as Pattern takes it
};

// A line that has one of a reader's wordings.
struct Line {
  std::string_view text;
  const Match& match;
  int meaning = 0;
  const Origin& origin;
  uint32_t file = 0;
  uint64_t number = 0;

  std::string field(const std::string& name) const { return match.field(name); }
  Event event(Event::What what) const {
    return {.what = what, .origin = origin, .file = file, .line = number};
  }
};

// Understands some of the lines of any text. Every file is offered to every reader.
class Reader {
 public:
  explicit Reader(Account& account) : account_(account) {}
  virtual ~Reader() = default;

  // A line counts as the first of these that it has.
  virtual std::span<const Wording> wordings() const = 0;

  // Returns false if, where it stands, the line means nothing after all.
  virtual bool take(const Line& line) = 0;

  virtual void end_file() {}
  virtual void end_all() {}

 protected:
  Account& account() const { return account_; }

 private:
  Account& account_;
};

std::unique_ptr<Reader> kernel_reader(Account& account);
std::unique_ptr<Reader> transport_reader(Account& account);
std::unique_ptr<Reader> process_reader(Account& account);
std::unique_ptr<Reader> ras_reader(Account& account);
std::unique_ptr<Reader> benchmark_reader(Account& account);

}  // namespace graylink::postmortem
