#pragma once

#include <cstdint>
#include <functional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "core/records/record.hpp"
#include "core/util/line_reader.hpp"

// What the fuzz targets share. docs/fuzzing.md says how to run and add them.
namespace graylink::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  std::string_view name;
  // Returns whether the input was read and not refused. Aborts if a property does not hold.
  bool (*run)(std::string_view input);
  // Seeds of a binary format, beside the files in seeds/NAME/.
  Inputs (*make_seeds)() = nullptr;
};

std::vector<Target> topology_targets();
std::vector<Target> evidence_targets();
std::vector<Target> counter_targets();
std::vector<Target> wan_targets();
std::vector<Target> message_targets();
std::vector<Target> setting_targets();
Target capture_target();

std::vector<Target> all_targets();
Target target_named(std::string_view name);

struct Seed {
  std::string name;
  std::string bytes;

  bool must_be_refused() const { return name.starts_with("bad-"); }
};

std::vector<Seed> seeds_of(const Target& target);
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes);

void require(bool holds, std::string_view property, std::string_view detail = "");

// How the name of every input starts.
inline const std::string kInputName = "/proc/self/fd/";

// Returns false if `read` throws Error, whose message must hold `name`. Any other exception ends
// the program.
bool is_read(const std::function<void()>& read, std::string_view name = kInputName);

// The files within one input, which lines of "%%" separate. There are one to four.
std::vector<std::string_view> parts_of(std::string_view input);

// Lines of NAME=VALUE, as a function from the name to the value.
std::function<std::string(const char*)> environment_in(std::string_view input);

// Requires that the record is written as a line that reads back as the same record.
void require_round_trip(const Record& record);

// Requires a verdict on the records that agrees with itself, and that can be written.
void require_verdict(const std::vector<Record>& records);

class Lines {
 public:
  explicit Lines(std::string_view text, const std::string& name = kInputName)
      : buffer_(std::string(text)), reader_(buffer_, name) {}

  LineReader& reader() { return reader_; }

 private:
  std::stringbuf buffer_;
  LineReader reader_;
};

// For a reader that takes a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);

  std::string path() const { return kInputName + std::to_string(fd_.get()); }

 private:
  Fd fd_;
};

// A copy on the heap that is no longer than the input, so that an overrun shows.
inline std::vector<uint8_t> bytes_of(std::string_view input) {
  return {input.begin(), input.end()};
}

}  // namespace graylink::fuzz
