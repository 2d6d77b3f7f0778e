// Usage: fuzz_test [TARGET [FILE...]]
// Runs each target's seeds, and then the same few mutations of them every time. With files, it runs
// just those.
#include <filesystem>
#include <span>

#include <fmt/core.h>
#include <unistd.h>

#include "base/log.hpp"
#include "tests/fuzz/mutate.hpp"
#include "tests/fuzz/target.hpp"

namespace graylink::fuzz {
namespace {

constexpr int kMutations = 120;  // of each target
constexpr unsigned kPatienceSeconds = 60;

// The input is saved first, since a sanitizer's report or the alarm ends the program.
bool run_saved(const Target& target, std::string_view input, const std::string& saved_as) {
  write_file(saved_as, input);
  alarm(kPatienceSeconds);
  return target.run(input);
}

void replay(const Target& target, const std::string& saved_as) {
  fmt::print(stderr, "{}: ", target.name);
  const std::vector<Seed> seeds = seeds_of(target);
  for (const Seed& seed : seeds) {
    require(run_saved(target, seed.bytes, saved_as) != seed.must_be_refused(),
            "just the seeds named bad-* are refused", seed.name);
  }
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): every run is to be the same
  int read = 0;
  for (int i = 0; i < kMutations; ++i) {
    std::string input = seeds[i % seeds.size()].bytes;
    for (auto changes = 1 + random() % 3; changes > 0; --changes) mutate(input, random);
    read += run_saved(target, input, saved_as) ? 1 : 0;
  }
  fmt::print(stderr, "{} seeds, and {} of {} mutations read\n", seeds.size(), read, kMutations);
}

}  // namespace
}  // namespace graylink::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a foreign exception is reported
int main(int argc, char** argv) {
  using namespace graylink;
  using namespace graylink::fuzz;
  const std::span arguments(argv + 1, argv + argc);
  const auto targets = arguments.empty() ? all_targets() : std::vector{target_named(arguments[0])};
  if (arguments.size() > 1) {
    for (const char* path : arguments.subspan(1))
      fmt::print("{}: {}\n", path, targets[0].run(read_file(path)) ? "read" : "refused");
    return 0;
  }
  log::set_level(log::Level::error);
  const std::string saved_as = std::filesystem::path(argv[0]).replace_filename("last-input");
  fmt::print(stderr, "An input that fails is left in {}\n", saved_as);
  for (const Target& target : targets) replay(target, saved_as);
  std::filesystem::remove(saved_as);
}
