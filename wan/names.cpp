#include "wan/names.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <ranges>

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "core/util/document.hpp"
#include "wan/rows.hpp"

namespace graylink::wan {
namespace {

constexpr auto kMemory = std::chrono::minutes(15);
constexpr size_t kHeaderBytes = offsetof(WanNote, text);

std::string path_of(const std::vector<std::string>& levels_from_leaf) {
  std::string path;
  for (const std::string& level : std::views::reverse(levels_from_leaf)) path += '/' + level;
  return path;
}

// As the kernel numbers devices inside itself.
std::string device_name(uint32_t device) {
  return fmt::format("{}:{}", device >> 20, device & 0xF'FFFF);
}

// The lines for one device, from our mounts or else from those of a process in a container.
std::string mounts_of(uint32_t device, uint32_t pid) {
  const std::string wanted = ' ' + device_name(device) + ' ';
  std::string found;
  for (const std::string& process : {std::string("self"), std::to_string(pid)}) {
    std::ifstream table("/proc/" + process + "/mountinfo");
    for (std::string line; std::getline(table, line);) {
      if (contains(line, wanted)) found += line + '\n';
    }
    if (!found.empty()) break;
  }
  return found;
}

std::string unescaped(const std::string& field) {
  std::string text;
  return absl::CUnescape(field, &text) ? text : field;
}

}  // namespace

std::string mount_point_in(std::string_view mountinfo, uint32_t kernel_device,
                           std::string_view remote_file) {
  std::string best;
  size_t longest = 0;
  while (!mountinfo.empty()) {
    const std::vector<std::string> fields =
        absl::StrSplit(std::string(take_until(mountinfo, "\n")), ' ');
    if (fields.size() < 10 || fields[2] != device_name(kernel_device)) continue;
    // Mounts of one export's folders share a device.
    const std::string source = unescaped(fields[fields.size() - 2]);
    const size_t shared = remote_file.starts_with(source) ? source.size() : 0;
    if (!best.empty() && shared <= longest) continue;
    best = unescaped(fields[4]);
    longest = shared;
  }
  return best;
}

void Names::learn(std::string_view note) {
  if (note.size() < kHeaderBytes) return;
  WanNote header;
  std::memcpy(&header, note.data(), kHeaderBytes);
  std::string_view text = note.substr(kHeaderBytes);
  if (header.kind == kWanEnvironmentNote) {
    // Two threads of a process may report it at once, so their pieces may come mixed.
    environments_[header.id].resize(
        std::max(environments_[header.id].size(), header.offset + text.size()));
    environments_[header.id].replace(header.offset, text.size(), text);
    return;
  }
  std::vector<std::string> names;
  while (!text.empty()) names.emplace_back(take_until(text, {"\0", 1}));
  if (names.empty()) return;
  Entry& entry = entries_[header.id];
  entry.used = Clock::now();
  if (header.kind == kWanFileNote) {
    entry.names = file_of(header, std::move(names));
  } else if (entry.names.program.empty()) {
    entry.names.program = names.front();
    names.erase(names.begin());
    entry.names.workflow = job_of(environments_[header.id], path_of(names), rules_).workflow;
  }
  environments_.erase(header.id);
}

Flow Names::file_of(const WanNote& note, std::vector<std::string> levels) {
  const std::string source = levels.back();
  levels.pop_back();
  const std::string remote = source.substr(0, source.find_last_not_of('/') + 1) + path_of(levels);
  const size_t colon = remote.find(":/");
  Flow file{.file = remote};
  if (colon != std::string::npos) {
    file = {.server = remote.substr(0, colon), .file = remote.substr(colon + 1)};
  }
  std::string& table = mount_tables_[note.device];
  if (table.empty()) table = mounts_of(note.device, note.pid);
  file.mount = mount_point_in(table, note.device, remote);
  if (file.mount.empty()) file.mount = source;
  return file;
}

const Flow& Names::recall(uint64_t id) {
  Entry& entry = entries_[id];
  entry.used = Clock::now();
  return entry.names;
}

Flow Names::flow_of(const WanKey& key) {
  Flow flow = recall(key.file);
  flow.kind = static_cast<Flow::Kind>(key.kind);
  flow.passive = (key.flags & kWanPassive) != 0;
  flow.in_kernel = (key.flags & kWanKernel) != 0;
  flow.port = key.port;
  std::memcpy(flow.local.bytes.data(), key.local, sizeof(key.local));
  std::memcpy(flow.remote.bytes.data(), key.remote, sizeof(key.remote));
  if ((key.flags & kWanSpilled) != 0) {
    flow.user = flow.program = kOther;
    return flow;
  }
  const auto [user, is_new] = users_.try_emplace(key.uid);
  if (is_new) user->second = login_name(key.uid);
  flow.user = user->second;
  const Flow& process = recall(key.process);
  flow.program = flow.in_kernel ? "kernel" : process.program;
  flow.workflow = process.workflow;
  return flow;
}

void Names::tidy() {
  const Clock::time_point oldest = Clock::now() - kMemory;
  std::erase_if(entries_, [&](const auto& it) { return it.second.used < oldest; });
  if (environments_.size() > 1000) environments_.clear();  // their notes found the ring full
  users_.clear();
  mount_tables_.clear();
}

}  // namespace graylink::wan
