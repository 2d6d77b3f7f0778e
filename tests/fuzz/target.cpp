#include "tests/fuzz/target.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <sys/mman.h>

#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::fuzz {

std::vector<Target> all_targets() {
  std::vector<Target> all{capture_target()};
  for (const auto& some : {topology_targets(), evidence_targets(), counter_targets(), wan_targets(),
                           message_targets(), setting_targets()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

Target target_named(std::string_view name) {
  const std::vector<Target> all = all_targets();
  const auto found = std::ranges::find(all, name, &Target::name);
  if (found != all.end()) return *found;
  std::string names;
  for (const Target& target : all) names.append(" ").append(target.name);
  fmt::print(stderr, "there is no target {}; give one of{}\n", quote(name), names);
  std::exit(2);
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "the file can be read", path);
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const std::string& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  require((file << bytes).flush().good(), "the file can be written", path);
}

std::vector<Seed> seeds_of(const Target& target) {
  std::vector<Seed> seeds;
  if (target.make_seeds != nullptr) {
    for (std::string& bytes : target.make_seeds())
      seeds.push_back({fmt::format("made-{}", seeds.size()), std::move(bytes)});
  }
  const auto folder = std::filesystem::path("tests/fuzz/seeds") / target.name;
  if (std::filesystem::exists(folder)) {
    for (const auto& file : std::filesystem::directory_iterator(folder))
      seeds.push_back({file.path().filename(), read_file(file.path())});
  }
  require(!seeds.empty(), "the target has seeds, as seen from the project's folder", target.name);
  std::ranges::sort(seeds, {}, &Seed::name);
  return seeds;
}

void require(bool holds, std::string_view property, std::string_view detail) {
  if (holds) return;
  fmt::print(stderr, "It does not hold that {}. {}\n", property, printable(detail));
  std::abort();
}

bool is_read(const std::function<void()>& read, std::string_view name) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    require(contains(error.what(), name), "a refusal names its input", error.what());
    return false;
  }
}

std::vector<std::string_view> parts_of(std::string_view input) {
  constexpr std::string_view kBetween = "\n%%\n";
  std::vector<std::string_view> parts;
  for (size_t at = input.find(kBetween); at != std::string_view::npos && parts.size() < 3;
       at = input.find(kBetween)) {
    parts.push_back(input.substr(0, at));
    input.remove_prefix(at + kBetween.size());
  }
  parts.push_back(input);
  return parts;
}

std::function<std::string(const char*)> environment_in(std::string_view input) {
  return [input](const char* name) {
    for (std::string_view rest = input; !rest.empty();) {
      std::string_view line = take_until(rest, "\n");
      if (take_until(line, "=") == name) return std::string(line.substr(0, line.find('\0')));
    }
    return std::string();
  };
}

MemoryFile::MemoryFile(std::string_view bytes) : fd_(memfd_create("input", MFD_CLOEXEC)) {
  write_file(path(), bytes);
}

}  // namespace graylink::fuzz
