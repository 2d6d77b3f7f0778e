#include "cli/render/rank_file.hpp"

#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "service/check/launcher.hpp"
#include "service/http/daemon.hpp"

namespace graylink::cli {

namespace fs = std::filesystem;

// A lock excludes ranks that are still running. For ranks that have already exited, the owner also
// leaves a symlink beside the file, with its launch and its rank.
bool RankFile::claim(const std::string& path, const std::string& launch, const std::string& rank) {
  Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!fd) return true;  // whoever writes it says why not
  const bool is_locked = flock(fd.get(), LOCK_EX | LOCK_NB) == 0;
  if (!is_locked && errno == EWOULDBLOCK) return false;
  if (!rank.empty()) {
    const fs::path mark =
        fs::path(path).replace_filename("." + fs::path(path).filename().string() + ".rank");
    const std::string own = launch + ' ' + rank;
    std::error_code error;
    fs::create_symlink(own, mark, error);
    if (error == std::errc::file_exists) {
      const std::string holder = fs::read_symlink(mark, error);
      // With no locks, two ranks could both take over from an earlier launch.
      if (holder != own && (holder.starts_with(launch + ' ') || !is_locked)) return false;
      fs::remove(mark, error);
      fs::create_symlink(own, mark, error);
    }
  }
  lock_ = std::move(fd);
  return true;
}

RankFile::RankFile(const std::string& wanted, bool always_numbered) : path_(wanted) {
  std::error_code ignored;
  if (wanted.empty() || wanted == "-" || wanted.starts_with("/dev/std") ||
      wanted.starts_with("/dev/fd/") ||
      (fs::exists(wanted, ignored) && !fs::is_regular_file(wanted, ignored))) {
    return;
  }
  const auto [launch, rank] = service::find_launch(environment);
  const auto with = [&](const std::string& infix) {
    return fs::path(wanted)
        .replace_extension(infix + fs::path(wanted).extension().string())
        .string();
  };
  const bool is_numbered = always_numbered && !rank.empty();
  if (!is_numbered && claim(wanted, launch, rank)) {
    // Remove this rank's numbered file from an earlier launch, which would look like part of this
    // one.
    if (!rank.empty()) fs::remove(with("rank" + rank), ignored);
    return;
  }
  path_ = with("rank" + rank);
  if (rank.empty() || !claim(path_, "", ""))
    path_ = with(fmt::format("{}-{}", service::host_name(), getpid()));
  if (!is_numbered) log::info("{} is another process's, so this one writes {}", wanted, path_);
}

}  // namespace graylink::cli
