#include "base/log.hpp"

#include <chrono>
#include <cstdio>
#include <mutex>
#include <string>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

namespace graylink::log {
namespace {

constexpr std::chrono::seconds kProgressLinePeriod{4};

struct Console {
  Console() { logger.set_pattern("graylink: %v"); }

  void erase_progress() {
    if (std::exchange(progress_drawn, false)) std::fputs("\r\x1b[K", stderr);
  }

  std::mutex mutex;
  spdlog::logger logger{"graylink", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  bool terminal = isatty(STDERR_FILENO) != 0;
  Format format = Format::text;
  bool progress_drawn = false;
  std::chrono::steady_clock::time_point next_progress_line;
};

Console& console() {
  static Console instance;
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  switch (level) {
    case Level::debug:
      return spdlog::level::debug;
    case Level::info:
      return spdlog::level::info;
    case Level::warn:
      return spdlog::level::warn;
    case Level::error:
      break;
  }
  return spdlog::level::err;
}

// Replaces the C0 controls, DEL, and the C1 controls in their UTF-8 form.
std::string without_controls(std::string_view message) {
  std::string text;
  unsigned char previous = 0;
  for (const unsigned char c : message) {
    if (previous == 0xC2 && c >= 0x80 && c < 0xA0) {
      text.back() = '?';
    } else {
      text += c < 0x20 || c == 0x7F ? '?' : static_cast<char>(c);
    }
    previous = c;
  }
  return text;
}

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out;
}

}  // namespace

void set_format(Format format) {
  Console& out = console();
  const std::scoped_lock lock(out.mutex);
  out.format = format;
  if (format == Format::text) return;
  out.logger.set_pattern(format == Format::json
                             ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","msg":"%v"})"
                             : R"(time=%Y-%m-%dT%T.%eZ level=%l msg="%v")",
                         spdlog::pattern_time_type::utc);
}

void set_level(Level level) {
  console().logger.set_level(to_spdlog(level));
}

void write(Level level, std::string_view message) {
  Console& out = console();
  if (!out.logger.should_log(to_spdlog(level))) return;
  const std::scoped_lock lock(out.mutex);
  out.erase_progress();
  if (out.format != Format::text) {
    out.logger.log(to_spdlog(level), escaped(without_controls(message)));
    return;
  }
  out.logger.log(to_spdlog(level),
                 (level == Level::warn ? "warning: " : "") + without_controls(message));
}

void progress(std::string_view message) {
  Console& out = console();
  if (!out.logger.should_log(spdlog::level::info)) return;
  const std::scoped_lock lock(out.mutex);
  if (out.terminal) {
    fmt::print(stderr, "\r\x1b[?7l{}\x1b[K\x1b[?7h", without_controls(message));  // never wraps
    out.progress_drawn = true;
  } else if (const auto now = std::chrono::steady_clock::now(); now >= out.next_progress_line) {
    out.logger.log(spdlog::level::info, without_controls(message));
    out.next_progress_line = now + kProgressLinePeriod;
  }
}

void end_progress() {
  const std::scoped_lock lock(console().mutex);
  console().erase_progress();
}

}  // namespace graylink::log
