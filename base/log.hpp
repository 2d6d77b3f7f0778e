#pragma once

#include <string_view>
#include <utility>

#include <fmt/core.h>

// Diagnostics, on standard error. Control characters in a message never reach the terminal.
namespace graylink::log {

enum class Level { debug, info, warn, error };

enum class Format { text, logfmt, json };

void set_level(Level level);
void set_format(Format format);
void write(Level level, std::string_view message);

// Shows progress: one line redrawn in place on a terminal, or else a new line every few seconds.
// The next message, or end_progress(), erases it.
void progress(std::string_view message);
void end_progress();

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warn, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace graylink::log
