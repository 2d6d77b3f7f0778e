#include "service/jobs/sample_directory.hpp"

#include <filesystem>

#include <sys/socket.h>
#include <sys/un.h>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/error.hpp"
#include "verbs/sampler/drop_box.hpp"

namespace graylink::service {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kMode = S_ISVTX | 0733;

// An abstract socket belongs to the network namespace, which a job with its own /dev/shm shares.
// Nothing is ever sent on it.
bool use_beacon(const Fd& fd, decltype(connect)* use) {
  const sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "\0graylink-jobs"};
  return fd && use(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

bool is_own_directory(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

bool make_directory(const std::string& path) {
  return (mkdir(path.c_str(), 0700) == 0 && chmod(path.c_str(), kMode) == 0) ||
         is_own_directory(path);
}

std::string claim(const std::string& wanted) {
  if (make_directory(wanted)) return wanted;
  struct stat status{};
  if (lstat(wanted.c_str(), &status) != 0) {
    throw OsError(errno, "make " + wanted, "give --path.samples a directory on a tmpfs");
  }
  // One that samplers trust may be another agent's.
  if (const std::string aside = fmt::format("{}-of-uid-{}-{:x}", wanted, status.st_uid, entropy());
      !sampler::is_trusted_owner(status.st_uid) && rename(wanted.c_str(), aside.c_str()) == 0) {
    log::warn("{} belonged to another user, and is now {}", wanted, aside);
    if (make_directory(wanted)) return wanted;
  }
  // A sampler writes to one directory, so agents that start together must think of the same name.
  std::string other = fmt::format("{}.{:016x}", wanted, geteuid());
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::absolute(wanted).parent_path(), ignored)) {
    const fs::path name = entry.path().filename();
    const bool is_earlier =
        name.stem() == fs::path(wanted).filename() && name.extension().string().size() == 17;
    if (is_earlier && is_own_directory(entry.path())) other = entry.path();
  }
  if (!make_directory(other)) other = fmt::format("{}.{:016x}", wanted, entropy());
  if (!make_directory(other)) {
    throw OsError(errno, "make " + other, "give --path.samples a directory on a tmpfs");
  }
  log::warn("{} belongs to another user, so samples are taken in {}", wanted, other);
  return other;
}

}  // namespace

SampleDirectory::SampleDirectory(const std::string& wanted)
    : path_(claim(wanted.substr(0, wanted.find_last_not_of('/') + 1))) {}

SampleDirectory::~SampleDirectory() {
  if (directory_) unlinkat(directory_.get(), sampler::kHeartbeatName, 0);
}

void SampleDirectory::announce() {
  if (!make_directory(path_))
    throw Error("{} is no longer this agent's; it will make another", path_);
  directory_ = Fd(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory_)
    throw OsError(errno, "open " + path_, "give --path.samples a directory on a tmpfs");
  if (!beacon_) {
    Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (use_beacon(fd, bind)) beacon_ = std::move(fd);
  }

  const int directory = directory_.get();
  const char* name = sampler::kHeartbeatName;
  struct stat heartbeat{};
  if (fstatat(directory, name, &heartbeat, AT_SYMLINK_NOFOLLOW) == 0 &&
      heartbeat.st_uid == geteuid() &&
      utimensat(directory, name, nullptr, AT_SYMLINK_NOFOLLOW) == 0) {
    return;
  }
  // Whatever another user has put under that name, even a directory with files in it, can be moved.
  if (unlinkat(directory, name, 0) != 0)
    renameat(directory, name, directory, fmt::format("{:x}", entropy()).c_str());
  mknodat(directory, name, S_IFREG | 0600, 0);
}

bool is_agent_on_host() {
  return use_beacon(Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), connect);
}

}  // namespace graylink::service
