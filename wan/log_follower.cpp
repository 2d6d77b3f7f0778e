#include "wan/log_follower.hpp"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::wan {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHeadBytes = 1024;
constexpr size_t kChunkBytes = 65'536;
constexpr size_t kMaxChunksAtOnce = 64;
constexpr uint64_t kWarningsInFull = 10;
constexpr int kMaxBreaksInRow = 8;
constexpr auto kLinger = std::chrono::minutes(2);

std::string read_at(const Fd& fd, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(
      std::max<ssize_t>(0, pread(fd.get(), bytes.data(), most, static_cast<off_t>(offset))));
  return bytes;
}

// Whether a CSV line ends inside a quoted cell, which a name with a line break in it makes it do.
bool ends_in_quotes(std::string_view line) {
  if (line.find('{') == line.find_first_not_of(" \xEF\xBB\xBF")) return false;
  bool quoted = false;
  char before = ',';
  for (const char c : line) {
    if (c == '"') quoted = !quoted && std::string_view(",;\t\"").find(before) != std::string::npos;
    before = c;
  }
  return quoted && std::ranges::count(line, '\n') < kMaxBreaksInRow;
}

}  // namespace

void LogFollower::warn(const std::string& problem) {
  if (++warnings_ <= kWarningsInFull) {
    log::warn("{}", problem);
  } else if (std::has_single_bit(warnings_)) {
    log::warn("{} ({} bad lines so far)", problem, warnings_);
  }
}

// One sites file serves every host, so on most of them a service's log is absent.
void LogFollower::open_newest() {
  Fd fd(open(service_.log.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  int error = !fd || fstat(fd.get(), &status) != 0 ? errno : 0;
  if (error == 0 && !S_ISREG(status.st_mode)) error = ESPIPE;
  if (std::exchange(open_error_, error) != error && error != 0) {
    log::write(error == ENOENT ? log::Level::info : log::Level::warn,
               OsError(error, "read " + service_.log, "it is followed once it can be").what());
  }
  const auto is_it = [&](const File& it) { return !it.is_rotated && it.inode == status.st_ino; };
  if (error != 0 || std::ranges::any_of(files_, is_it)) return;
  if (!files_.empty()) files_.back().last_grew = Clock::now();
  files_.push_back({service_.log, std::move(fd), status.st_ino, lines_});
}

// As logrotate names them: LOG.1, LOG-20250131, either with .gz, or the same before LOG's
// extension.
void LogFollower::open_rotated() {
  const fs::path log(service_.log);
  const auto is_rotated = [&](std::string name) {
    if (name.ends_with(".gz")) name.resize(name.size() - 3);
    const std::string extension = log.extension();
    const auto is_stamp = [&](const std::string& before, const std::string& after) {
      if (name.size() < before.size() + 2 + after.size() || !name.starts_with(before) ||
          !name.ends_with(after)) {
        return false;
      }
      const std::string stamp =
          name.substr(before.size(), name.size() - before.size() - after.size());
      // LOG-1.csv may be another service's, so a number alone must follow the whole name.
      return stamp.find_first_of(".-_") == 0 &&
             stamp.find_first_not_of("0123456789.-_") == std::string::npos &&
             (after.empty() || stamp.size() > 8);
    };
    return is_stamp(log.filename(), "") || is_stamp(log.stem(), extension);
  };
  std::multimap<time_t, File, std::greater<>> found;
  std::error_code ignored;
  for (const auto& entry :
       fs::directory_iterator(log.has_parent_path() ? log.parent_path() : ".", ignored)) {
    struct stat status{};
    if (!is_rotated(entry.path().filename()) || stat(entry.path().c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode) || std::ranges::count(files_, status.st_ino, &File::inode) > 0 ||
        !rotated_.emplace(status.st_ino, status.st_size, status.st_mtime).second) {
      continue;
    }
    File file{.name = entry.path(), .inode = status.st_ino, .lines = lines_};
    // The service may still be writing to one that has just been renamed.
    if (!file.name.ends_with(".gz") &&
        std::chrono::seconds(std::time(nullptr) - status.st_mtime) < kLinger) {
      file.fd = Fd(open(file.name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    }
    file.is_rotated = !file.fd;
    found.emplace(status.st_mtime, std::move(file));
  }
  for (auto& [time, file] : found) files_.push_front(std::move(file));
}

void LogFollower::end_line(File& file, std::vector<Transfer>& transfers) {
  const std::string line = std::exchange(file.line, "");
  try {
    if (line.size() > kMaxLineBytes) throw Error("it is longer than 64 KiB; check the file");
    if (line.find('\0') != std::string::npos) throw Error("it has a NUL; save it as plain UTF-8");
    if (auto transfer = file.lines.read(line, file.offset))
      transfers.push_back(*std::move(transfer));
  } catch (const Error& error) {
    warn(fmt::format("leaving out {}:{}: {}", file.name, file.line_number, error.what()));
  }
}

void LogFollower::notice_truncation(File& file) {
  struct stat status{};
  fstat(file.fd.get(), &status);
  const std::string head = read_at(file.fd, 0, kHeadBytes);
  if (std::cmp_less(status.st_size, file.offset) || !head.starts_with(file.head)) {
    if (file.size > file.offset) {
      log::warn("{} was truncated with {} unread; only a rotated copy of it can tell of those",
                file.name, count_of(file.size - file.offset, "byte"));
    }
    file.line.clear();
    file.offset = 0;
    file.line_number = 1;
    file.lines.begin_file();
    may_have_missed_ = true;
  }
  file.head = head;
  file.size = status.st_size;
}

std::string LogFollower::next_chunk(File& file) {
  if (!file.is_rotated) return read_at(file.fd, file.offset, kChunkBytes);
  std::string chunk(kChunkBytes, '\0');
  try {
    if (!file.stream) file.stream = std::make_unique<InputFile>(file.name);
    chunk.resize(file.stream->sgetn(chunk.data(), std::ssize(chunk)));
  } catch (const std::runtime_error& error) {
    warn(error.what());
    chunk.clear();
  }
  // A file that is cut off may end in the middle of a number.
  if (chunk.empty() && (!file.stream || file.stream->truncated())) file.line.clear();
  return chunk;
}

bool LogFollower::read_to_end(File& file, std::vector<Transfer>& transfers, size_t most) {
  if (!file.is_rotated) notice_truncation(file);
  for (size_t chunks = 0; chunks < kMaxChunksAtOnce && transfers.size() < most; ++chunks) {
    // A CSV file may come without a header of its own.
    if (file.offset == 0) file.lines.inherit_header(lines_);
    const std::string chunk = next_chunk(file);
    if (chunk.empty()) return true;
    file.last_grew = Clock::now();
    for (const char c : chunk) {
      if ((c == '\n' || c == '\r') &&
          (file.line.size() > kMaxLineBytes || !ends_in_quotes(file.line))) {
        end_line(file, transfers);
      } else if (file.line.size() <= kMaxLineBytes && (c != '\0' || !file.line.empty())) {
        file.line += c;  // truncation under a writer leaves a hole of NULs before the next line
      }
      file.line_number += c == '\n' ? 1 : 0;
      ++file.offset;
    }
    lines_.inherit_header(file.lines);
  }
  return false;
}

void LogFollower::read(std::vector<Transfer>& transfers, size_t most, bool is_last) {
  open_newest();
  if (!files_.empty() && !files_.back().is_rotated) notice_truncation(files_.back());
  if (std::exchange(may_have_missed_, false)) open_rotated();
  for (auto file = files_.begin(); file != files_.end();) {
    bool at_end = read_to_end(*file, transfers, most);
    while (is_last && !at_end && transfers.size() < most) {
      at_end = read_to_end(*file, transfers, most);
    }
    const bool is_done = at_end && (file->is_rotated || (&*file != &files_.back() &&
                                                         Clock::now() - file->last_grew > kLinger));
    if (is_done || (is_last && at_end)) end_line(*file, transfers);
    file = is_done ? files_.erase(file) : std::next(file);
  }
}

}  // namespace graylink::wan
