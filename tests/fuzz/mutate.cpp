#include "tests/fuzz/mutate.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace graylink::fuzz {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kDigits = "0123456789.";
constexpr std::string_view kBetweenWords = " \t\n,;:=\"'[]{}()";

constexpr auto kNumbers = std::to_array<std::string_view>({"0",
                                                           "1",
                                                           "-1",
                                                           "2",
                                                           "0.5",
                                                           "255",
                                                           "256",
                                                           "65535",
                                                           "65536",
                                                           "2147483648",
                                                           "4294967295",
                                                           "1099511627776",
                                                           "9007199254740991",
                                                           "9223372036854775808",
                                                           "18446744073709551615",
                                                           "1e9",
                                                           "-1e9",
                                                           "1e15",
                                                           "1e36",
                                                           "1e308",
                                                           "1e-320",
                                                           "nan",
                                                           "inf"});

constexpr auto kPieces = std::to_array<std::string_view>(
    {"",  " ", "\t", "\n", "\r", "\"", "'", "\\",   "[",      "]",    "{",      "}",      ",",
     ":", "/", "-",  "#",  "%",  "*",  ".", "null", "\u00a0", "\0"sv, "\ufeff", "\x1b[m", "\xff"});

struct Run {
  size_t begin = 0;
  size_t size = 0;
};

class Mutator {
 public:
  Mutator(std::string& input, std::mt19937& random) : input_(input), random_(random) {}

  void change() {
    switch (input_.empty() ? 0 : below(14)) {
      case 0:
        input_.insert(below(input_.size() + 1), any_of(kPieces));
        break;
      case 1:
        replace(word(), any_of(kPieces));
        break;
      case 2:
      case 3:
        replace(word(), text_of(word()));
        break;
      case 4:
        replace(word(), std::string(below(2) == 0 ? 250 + below(8) : 1100, 'x'));
        break;
      case 5:
        replace(line(), "");
        break;
      case 6:
        replace({line().begin}, text_of(line()) + '\n');
        break;
      case 7:
        input_.resize(below(input_.size()));
        break;
      case 8:
        input_[below(input_.size())] = static_cast<char>(random_());
        break;
      case 9: {
        const Run run{below(input_.size()), size_t{1} << below(4)};
        replace(run, std::string(run.size, any_of("\x00\x01\x7f\x80\xff"sv)));
        break;
      }
      default:
        replace(number(), any_of(kNumbers));
    }
  }

 private:
  // A distribution's results differ between standard libraries.
  size_t below(size_t limit) { return random_() % limit; }

  template <class Choices>
  Choices::value_type any_of(const Choices& choices) {
    return choices[below(choices.size())];
  }

  Run between(std::string_view delimiters) {
    const size_t begin = input_.find_last_of(delimiters, below(input_.size())) + 1;
    return {begin, std::min(input_.find_first_of(delimiters, begin), input_.size()) - begin};
  }

  Run word() { return between(kBetweenWords); }
  Run line() { return between("\n"); }

  Run number() {
    const size_t digit = input_.find_first_of(kDigits, below(input_.size()));
    if (digit == std::string::npos) return word();
    const size_t begin = input_.find_last_not_of(kDigits, digit) + 1;
    return {begin, std::min(input_.find_first_not_of(kDigits, digit), input_.size()) - begin};
  }

  std::string text_of(Run run) const { return input_.substr(run.begin, run.size); }
  void replace(Run run, std::string_view text) { input_.replace(run.begin, run.size, text); }

  std::string& input_;
  std::mt19937& random_;
};

}  // namespace

void mutate(std::string& input, std::mt19937& random) {
  Mutator(input, random).change();
}

}  // namespace graylink::fuzz
