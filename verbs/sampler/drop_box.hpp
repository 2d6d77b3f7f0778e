#pragma once

#include <array>
#include <cstdio>
#include <cstring>
#include <ctime>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs/sampler/layout.hpp"

// Finds the directory in which a running agent collects samples. Any user can create a directory in
// /dev/shm, so the agent adds a suffix if its usual name is taken, and a sampler trusts only
// certain owners. This is built into the sampler, so it uses only libc.
namespace graylink::sampler {

using DropBoxPath = std::array<char, 320>;

// Root, a system account, or this user. In a user namespace the first two appear as the owner of
// /proc.
inline bool is_trusted_owner(uid_t owner) {
  constexpr uid_t kFirstLoginUid = 1000;
  struct statx proc{};
  return owner < kFirstLoginUid || owner == geteuid() ||
         (statx(AT_FDCWD, "/proc", 0, STATX_UID, &proc) == 0 && owner == proc.stx_uid);
}

// Whether the directory's own owner has touched its heartbeat lately.
inline bool has_agent(const char* directory, bool must_be_trusted) {
  DropBoxPath path{};
  struct statx box{};
  struct statx heartbeat{};
  return std::snprintf(path.data(), path.size(), "%s/%s", directory, kHeartbeatName) <
             static_cast<int>(path.size()) &&
         statx(AT_FDCWD, directory, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &box) == 0 &&
         (!must_be_trusted || (S_ISDIR(box.stx_mode) && is_trusted_owner(box.stx_uid))) &&
         statx(AT_FDCWD, path.data(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &heartbeat) == 0 &&
         heartbeat.stx_uid == box.stx_uid &&
         std::time(nullptr) - heartbeat.stx_mtime.tv_sec < kHeartbeatSeconds;
}

inline bool find_drop_box(DropBoxPath& found) {
  std::snprintf(found.data(), found.size(), "%s", kAgentDirectory);
  if (has_agent(found.data(), true)) return true;
  constexpr const char* kParent = "/dev/shm";
  const char* name = kAgentDirectory + std::strlen(kParent) + 1;
  DIR* parent = opendir(kParent);
  if (parent == nullptr) return false;
  bool is_found = false;
  for (const dirent* entry = nullptr; !is_found && (entry = readdir(parent)) != nullptr;) {
    if (std::strncmp(entry->d_name, name, std::strlen(name)) != 0 ||
        entry->d_name[std::strlen(name)] != '.') {
      continue;
    }
    std::snprintf(found.data(), found.size(), "%s/%s", kParent, entry->d_name);
    is_found = has_agent(found.data(), true);
  }
  closedir(parent);
  return is_found;
}

}  // namespace graylink::sampler
