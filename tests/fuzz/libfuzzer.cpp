// Usage: fuzzer [TARGET CORPUS_FOLDER [LIBFUZZER_FLAG...]]
// Adds a target's seeds to the folder, and searches from there. Alone, it lists the targets.
#include <algorithm>

#include <fmt/core.h>

#include "base/log.hpp"
#include "tests/fuzz/mutate.hpp"
#include "tests/fuzz/target.hpp"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" {

int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t* data, size_t size));
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 2 == 0) return LLVMFuzzerMutate(data, size, most);
  std::string input(data, data + size);
  graylink::fuzz::mutate(input, random);
  input.resize(std::min(input.size(), most));
  std::ranges::copy(input, data);
  return input.size();
}
}
// NOLINTEND(readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a foreign exception is reported
int main(int argc, char** argv) {
  using namespace graylink;
  using namespace graylink::fuzz;
  if (argc < 3) {
    for (const Target& target : all_targets()) fmt::print("{}\n", target.name);
    return 0;
  }
  static const Target target = target_named(argv[1]);
  for (const Seed& seed : seeds_of(target))
    write_file(fmt::format("{}/{}", argv[2], seed.name), seed.bytes);
  log::set_level(log::Level::error);
  argv[1] = argv[0];
  --argc;
  ++argv;
  return LLVMFuzzerRunDriver(&argc, &argv, [](const uint8_t* data, size_t size) {
    target.run({reinterpret_cast<const char*>(data), size});
    return 0;
  });
}
