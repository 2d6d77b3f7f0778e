#pragma once

#include <optional>
#include <string>
#include <string_view>

// What surrounds a command's output when it is pasted.
namespace graylink::counters {

// A line without colours, non-breaking spaces and the quoting of a mail.
std::string cleaned(std::string_view line);

// Takes the "gpu3: " of pdsh and clush off a line, and returns the host; empty if there is none.
std::string_view take_host_prefix(std::string_view& line);

// Empty strings are unknown.
struct CommandLine {
  std::string host;
  std::string interface;
};

// A shell's prompt, or a line that runs ethtool.
std::optional<CommandLine> command_in(std::string_view line);

// The seconds that a line printed by `date` stands for, taking its zone for UTC.
std::optional<double> time_in(std::string_view line);

}  // namespace graylink::counters
