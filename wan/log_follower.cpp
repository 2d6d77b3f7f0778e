#include "wan/log_follower.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/error.hpp"

namespace graylink::wan {
namespace {

constexpr size_t kHeadBytes = 1024;
constexpr size_t kChunkBytes = 65'536;
constexpr size_t kMostChunksAtOnce = 64;
constexpr uint64_t kComplaintsInFull = 10;
constexpr int kMostBreaksInRow = 8;
constexpr auto kLinger = std::chrono::minutes(2);

std::string read_at(const Fd& fd, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(
      std::max<ssize_t>(0, pread(fd.get(), bytes.data(), most, static_cast<off_t>(offset))));
  return bytes;
}

// Whether a CSV line ends inside a quoted cell, which a name with a line break in it makes it do.
bool goes_on(std::string_view line) {
  if (line.find('{') == line.find_first_not_of(" \xEF\xBB\xBF")) return false;
  bool quoted = false;
  char before = ',';
  for (const char c : line) {
    if (c == '"') quoted = !quoted && std::string_view(",;\t\"").find(before) != std::string::npos;
    before = c;
  }
  return quoted && std::ranges::count(line, '\n') < kMostBreaksInRow;
}

}  // namespace

void LogFollower::complain(const std::string& problem) {
  if (++complaints_ <= kComplaintsInFull) {
    log::warn("{}", problem);
  } else if (std::has_single_bit(complaints_)) {
    log::warn("{} ({} bad lines so far)", problem, complaints_);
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
  if (error != 0 || (!files_.empty() && files_.back().inode == status.st_ino)) return;
  if (!files_.empty()) files_.back().last_grew = Clock::now();
  // A new CSV file may come without a header of its own.
  files_.push_back({std::move(fd), status.st_ino, files_.empty() ? lines_ : files_.back().lines});
}

void LogFollower::end_line(File& file, std::vector<Transfer>& transfers) {
  const std::string line = std::exchange(file.line, "");
  try {
    if (line.size() > kMaxLineBytes) throw Error("it is longer than 64 KiB; check the file");
    if (line.find('\0') != std::string::npos) throw Error("it has a NUL; save it as plain UTF-8");
    if (auto transfer = file.lines.read(line, file.offset))
      transfers.push_back(*std::move(transfer));
  } catch (const Error& error) {
    complain(fmt::format("leaving out {}:{}: {}", service_.log, file.line_number, error.what()));
  }
}

bool LogFollower::read_to_end(File& file, std::vector<Transfer>& transfers, size_t most) {
  struct stat status{};
  fstat(file.fd.get(), &status);
  const std::string head = read_at(file.fd, 0, kHeadBytes);
  if (std::cmp_less(status.st_size, file.offset) || !head.starts_with(file.head)) {
    file.line.clear();
    file.offset = 0;
    file.line_number = 1;
  }
  file.head = head;
  for (size_t chunks = 0; chunks < kMostChunksAtOnce && transfers.size() < most; ++chunks) {
    const std::string chunk = read_at(file.fd, file.offset, kChunkBytes);
    if (chunk.empty()) return true;
    file.last_grew = Clock::now();
    for (const char c : chunk) {
      if ((c == '\n' || c == '\r') && (file.line.size() > kMaxLineBytes || !goes_on(file.line))) {
        end_line(file, transfers);
      } else if (file.line.size() <= kMaxLineBytes && (c != '\0' || !file.line.empty())) {
        file.line += c;  // truncation under a writer leaves a hole of NULs before the next line
      }
      file.line_number += c == '\n' ? 1 : 0;
      ++file.offset;
    }
  }
  return false;
}

void LogFollower::read(std::vector<Transfer>& transfers, size_t most, bool is_last) {
  open_newest();
  for (auto file = files_.begin(); file != files_.end();) {
    bool at_end = read_to_end(*file, transfers, most);
    while (is_last && !at_end && transfers.size() < most) {
      at_end = read_to_end(*file, transfers, most);
    }
    const bool is_done =
        at_end && &*file != &files_.back() && Clock::now() - file->last_grew > kLinger;
    if (is_done || (is_last && at_end)) end_line(*file, transfers);
    file = is_done ? files_.erase(file) : std::next(file);
  }
}

}  // namespace graylink::wan
