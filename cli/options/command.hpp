#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace graylink::cli {

// Exit statuses. Other programs rely on them.
constexpr int kExitOk = 0;
constexpr int kExitFindings = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitUnknown = 3;

// A whole number within bounds.
struct Bounded {
  std::optional<int64_t>* value;
  int64_t least;
  int64_t most;
};

// One row of a command's option table, which drives both parsing and help.
struct Option {
  std::string name;        // "--flag", "--[no-]switch", or "FILE" for positional arguments
  std::string value_name;  // as help shows it; empty for switches and positional arguments
  std::string help;
  std::variant<bool*, std::string*, std::vector<std::string>*, std::chrono::milliseconds*, Bounded>
      target;
  bool required = false;
};

struct Usage {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::string footer;  // working examples
  // A service also takes --log.format, and its options from the YAML file of --config.file.
  bool is_service = false;
};

// A subcommand. The parser fills in the targets that usage() names, and then run() is called.
// Whatever run() throws is printed, and gives kExitBadInput.
class Command {
 public:
  virtual ~Command() = default;
  virtual Usage usage() = 0;
  virtual int run() = 0;
};

std::unique_ptr<Command> make_agent();
std::unique_ptr<Command> make_check();
std::unique_ptr<Command> make_collect();
std::unique_ptr<Command> make_counters();
std::unique_ptr<Command> make_diagnose();
std::unique_ptr<Command> make_doctor();
std::unique_ptr<Command> make_drains();
std::unique_ptr<Command> make_drops();
std::unique_ptr<Command> make_flows();
std::unique_ptr<Command> make_history();
std::unique_ptr<Command> make_hub();
std::unique_ptr<Command> make_sample();
std::unique_ptr<Command> make_silence();
std::unique_ptr<Command> make_simulate();
std::unique_ptr<Command> make_status();
std::unique_ptr<Command> make_token();
std::unique_ptr<Command> make_topology();
std::unique_ptr<Command> make_trace();
std::vector<std::unique_ptr<Command>> make_wan_commands();

}  // namespace graylink::cli
