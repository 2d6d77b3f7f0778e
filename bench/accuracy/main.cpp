// Scores the core on simulated fabrics. docs/benchmarks.md gives the method.
#include <algorithm>
#include <ctime>
#include <deque>
#include <future>

#include <absl/strings/numbers.h>

#include "base/output_file.hpp"
#include "bench/accuracy/regression.hpp"
#include "bench/accuracy/scale.hpp"
#include "bench/accuracy/tables.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "sim/files.hpp"

namespace graylink::bench {
namespace {

constexpr const char* kUsage = R"(Usage: accuracy [OPTION]...
Prints the accuracy tables as Markdown.

  --row TEXT       Only the rows whose names hold TEXT; repeat for more. `scale` is one
  --skip TEXT      But not those whose names hold this
  --seeds N        Runs for each row; 30 by default
  --first-seed N   4000000 by default. Tune on seeds below 1000 only
  --jobs N         Runs at a time; 1 by default
  --against FILE   Exit 1 if a row has more mistakes than FILE says, beyond noise
  --save FILE      Write each row's mistakes, for --against
  --verbose        Tell each miss, false finding and wrong cause on standard error
  --dump DIR       Write the first chosen row's first seed as `graylink simulate` does
  --list           Print the rows' names
)";

struct Options {
  std::vector<std::string> rows;
  std::vector<std::string> skipped;
  uint64_t seeds = 30;
  uint64_t first_seed = 4'000'000;
  uint64_t jobs = 1;
  std::string dump;
  std::string against;
  std::string save;
  bool verbose = false;
  bool list = false;

  bool choose(std::string_view name) const {
    const auto holds = [&](const std::string& text) {
      return name.find(text) != std::string_view::npos;
    };
    return (rows.empty() || std::ranges::any_of(rows, holds)) &&
           std::ranges::none_of(skipped, holds);
  }
};

Options parse(std::deque<std::string> words) {
  Options options;
  const auto next = [&] {
    if (words.empty()) throw Error("the last option needs a value; see --help");
    std::string word = std::move(words.front());
    words.pop_front();
    return word;
  };
  const auto number = [&](uint64_t least) {
    const std::string word = next();
    uint64_t value = 0;
    if (absl::SimpleAtoi(word, &value) && value >= least) return value;
    throw Error("{} will not do; give a whole number from {}", quote(word), least);
  };
  while (!words.empty()) {
    const std::string flag = next();
    if (flag == "--row") {
      options.rows.push_back(next());
    } else if (flag == "--skip") {
      options.skipped.push_back(next());
    } else if (flag == "--seeds") {
      options.seeds = number(1);
    } else if (flag == "--first-seed") {
      options.first_seed = number(0);
    } else if (flag == "--jobs") {
      options.jobs = number(1);
    } else if (flag == "--dump") {
      options.dump = next();
    } else if (flag == "--against") {
      options.against = next();
    } else if (flag == "--save") {
      options.save = next();
    } else if (flag == "--verbose") {
      options.verbose = true;
    } else if (flag == "--list") {
      options.list = true;
    } else {
      throw Error("there is no option {}; see --help", quote(flag));
    }
  }
  return options;
}

void complain(const Row& row, uint64_t seed, const Trial& trial) {
  auto lines = complaints(trial.score, trial.findings, trial.truth, row.measure == Measure::cause);
  lines.insert(lines.end(), trial.first_blame.begin(), trial.first_blame.end());
  for (size_t i = 0; i < trial.courses.size(); ++i) {
    if (trial.courses[i].reopenings > 0) lines.push_back("reopened: " + trial.truth[i].describe());
  }
  if (trial.ends_healthy && trial.score.exact.recall.total > 0) lines.emplace_back("ends healthy");
  if (lines.empty()) return;
  const sim::Scenario scenario = row.scenario(seed);
  fmt::print(stderr, "{} seed {} ({}{}{})\n", row.name, seed, scenario.fabric.shape,
             scenario.counters ? ", counters" : "", scenario.software_clock ? ", software" : "");
  for (const std::string& line : lines) fmt::print(stderr, "  {}\n", line);
  for (const sim::TrueFault& fault : trial.truth) {
    fmt::print(stderr, "    truth: {}\n", fault.describe());
  }
}

void run_row(const Row& row, const Options& options, Tables& tables, Mistakes& mistakes) {
  const std::clock_t began = std::clock();
  std::deque<std::future<Trial>> running;
  for (uint64_t done = 0; done < options.seeds; ++done) {
    while (running.size() < std::min(options.jobs, options.seeds - done)) {
      running.push_back(std::async(options.jobs > 1 ? std::launch::async : std::launch::deferred,
                                   run_trial, row, options.first_seed + done + running.size()));
    }
    const Trial trial = running.front().get();
    running.pop_front();
    tables.add(row, trial);
    mistakes.add(row, trial);
    if (options.verbose) complain(row, options.first_seed + done, trial);
  }
  fmt::print(stderr, "{} took {:.1f} s of CPU\n", row.name,
             static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC);
}

int run(const Options& options) {
  std::vector<Row> rows = all_rows();
  std::erase_if(rows, [&](const Row& row) { return !options.choose(row.name); });
  if (rows.empty() && (!options.choose("scale") || !options.dump.empty())) {
    throw Error("no row has such a name; see --list");
  }
  if (options.list) {
    for (const Row& row : rows) fmt::print("{}\n", row.name);
    if (options.choose("scale")) fmt::print("scale\n");
  } else if (!options.dump.empty()) {
    sim::Simulation simulation(rows.front().scenario(options.first_seed));
    sim::write_run(simulation, options.dump);
  } else {
    Tables tables;
    Mistakes mistakes;
    for (const Row& row : rows) run_row(row, options, tables, mistakes);
    tables.print();
    if (options.choose("scale")) print_scale(options.first_seed);
    if (!options.save.empty()) OutputFile(options.save).write(mistakes.text());
    if (options.against.empty()) return 0;
    const std::vector<std::string> worse = mistakes.worse_than(options.against);
    for (const std::string& line : worse) fmt::print(stderr, "regression in {}\n", line);
    return worse.empty() ? 0 : 1;
  }
  return 0;
}

}  // namespace
}  // namespace graylink::bench

int main(int argc, char** argv) {
  try {
    const std::deque<std::string> words(argv + 1, argv + argc);
    if (std::ranges::count(words, "--help") > 0) {
      fmt::print("{}", graylink::bench::kUsage);
      return 0;
    }
    return graylink::bench::run(graylink::bench::parse(words));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "accuracy: %s\n", error.what());
    return 2;
  }
}
