#include "counters/sysfs.hpp"

#include <array>
#include <system_error>

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.hpp"
#include "base/os_error.hpp"
#include "core/util/text.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

using Buffer = std::array<char, 256>;

Fd open_file(const std::string& path) {
  return Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

// Reading from the start makes sysfs ask the driver again. On failure errno says why.
std::optional<std::string_view> read_start(const Fd& file, Buffer& buffer) {
  const ssize_t size = file ? pread(file.get(), buffer.data(), buffer.size(), 0) : -1;
  if (size < 0) return std::nullopt;
  return trim({buffer.data(), static_cast<size_t>(size)});
}

// A file that stays open between reads, which saves the open() and the close().
class HeldFile {
 public:
  explicit HeldFile(std::string path) : path_(std::move(path)) {}

  std::optional<std::string_view> read(Buffer& buffer) {
    if (fd_) return read_start(fd_, buffer);
    Fd opened = open_file(path_);
    const auto text = read_start(opened, buffer);
    if (!text || !may_hold(opened)) return text;
    fd_ = std::move(opened);
    fcntl(fd_.get(), F_SETFL, O_NONBLOCK | O_NOATIME);  // refused unless we own it
    return text;
  }

  void close() { fd_ = Fd(); }

 private:
  // Half of the process's descriptors are left to others.
  static bool may_hold(const Fd& fd) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<rlim_t>(fd.get()) < std::min<rlim_t>(limit.rlim_cur / 2, 4096);
  }

  std::string path_;
  Fd fd_;
};

// Detects when a directory's files must be reopened, since in a copy of sysfs they can be replaced.
// A second change within one clock tick leaves the same mtime, so a recent mtime counts as a
// change.
class DirectoryStamp {
 public:
  bool update(const struct stat& status) {
    constexpr auto kTick = std::chrono::milliseconds(20);
    const std::chrono::nanoseconds changed = std::chrono::seconds(status.st_ctim.tv_sec) +
                                             std::chrono::nanoseconds(status.st_ctim.tv_nsec);
    if (status.st_ino == inode_ && changed == changed_ && settled_) return false;
    inode_ = status.st_ino;
    changed_ = changed;
    settled_ =
        std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - changed) > kTick;
    return true;
  }

 private:
  ino_t inode_ = 0;
  std::chrono::nanoseconds changed_{};
  bool settled_ = false;
};

class DirectoryReader final : public Reader {
 public:
  DirectoryReader(Source source, std::string path) : source_(source), path_(std::move(path)) {}

  bool read(Reading& reading) override {
    struct stat status{};
    if (stat(path_.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ENOTDIR) refuse(errno);
      files_.clear();
      return false;
    }
    if (stamp_.update(status) || files_.empty()) list();
    if (files_.empty()) return false;

    reading.layout = layout_;
    reading.values.reserve(files_.size());
    for (File& file : files_) {
      reading.values.push_back(file.backoff.take_turn() ? value_of(file) : std::nullopt);
      if (!reading.values.back() && reading.remark.empty()) reading.remark = file.problem;
    }
    return true;
  }

 private:
  struct File {
    std::string name;
    HeldFile held;
    Backoff backoff;
    std::string problem;
  };

  [[noreturn]] void refuse(int code) const {
    throw OsError(code, "read " + path_, "check its permissions");
  }

  void list() {
    std::vector<File> old = std::exchange(files_, {});
    if (access(path_.c_str(), R_OK | X_OK) != 0) refuse(errno);
    std::vector<std::string> names;
    for (const auto& [name, inode] : list_directory(path_)) {
      if (is_setting(name)) continue;
      const auto known = std::ranges::find(old, name, &File::name);
      files_.push_back(known == old.end() ? File{name, HeldFile(path_ + '/' + name)}
                                          : std::move(*known));
      files_.back().held.close();
      names.push_back(name);
    }
    layout_ = Layout::of(source_, names);
  }

  static std::optional<uint64_t> value_of(File& file) {
    Buffer buffer;
    const auto text = file.held.read(buffer);
    const auto value = text ? whole_number(*text) : std::nullopt;
    if (value) {
      file.backoff.succeeded();
    } else {
      file.problem = text ? "it holds " + quote(*text) : std::generic_category().message(errno);
      file.backoff.failed();
      file.held.close();
    }
    return value;
  }

  Source source_;
  std::string path_;
  DirectoryStamp stamp_;
  std::vector<File> files_;
  std::shared_ptr<const Layout> layout_;
};

// `which` is "current" or "max". A link that is not trained, or not PCIe, reads "Unknown".
std::optional<PcieLink> pcie_link(const std::string& directory, const char* which) {
  const std::string stem = fmt::format("{}/{}_link_", directory, which);
  const auto speed = leading_number(read_attribute(stem + "speed"));
  if (!speed || *speed <= 0 || *speed > 1000) return std::nullopt;
  const auto width = whole_number(read_attribute(stem + "width"));
  if (!width || *width == 0 || *width > 32) return std::nullopt;
  return PcieLink{*speed, static_cast<uint8_t>(*width)};
}

class StateReader final : public Reader {
 public:
  StateReader(std::string port, std::string pci) : port_(std::move(port)), pci_(std::move(pci)) {
    for (const char* name : {"state", "phys_state", "rate"}) {
      files_.emplace_back(name, HeldFile(port_ + '/' + name));
    }
  }

  bool read(Reading& reading) override {
    struct stat status{};
    const bool reopen = stat(port_.c_str(), &status) != 0 || stamp_.update(status);
    Buffer buffer;
    for (auto& [name, file] : files_) {
      if (reopen) file.close();
      take_port_attribute(name, file.read(buffer).value_or(""), reading.state);
    }
    if (!pci_.empty() && pcie_backoff_.take_turn()) {
      reading.state.pcie = pcie_link(pci_, "current");
      reading.state.pcie ? pcie_backoff_.succeeded() : pcie_backoff_.failed();
    }
    if (reading.state.pcie && !max_pcie_) {
      max_pcie_ = pcie_link(pci_, "max");
      slot_pcie_ = pcie_link(pci_ + "/..", "max");
    }
    reading.state.max_pcie = max_pcie_;
    reading.state.slot_pcie = slot_pcie_;
    return true;
  }

 private:
  std::string port_;
  std::string pci_;
  DirectoryStamp stamp_;
  std::vector<std::pair<std::string_view, HeldFile>> files_;
  Backoff pcie_backoff_;
  std::optional<PcieLink> max_pcie_;
  std::optional<PcieLink> slot_pcie_;
};

class NetdevReader final : public Reader {
 public:
  explicit NetdevReader(std::string path) : path_(std::move(path)) {}

  bool read(Reading& reading) override {
    reading.layout = layout_;
    reading.values = {whole_number(read_attribute(path_ + "/carrier_down_count"))};
    const std::string state = read_attribute(path_ + "/operstate");
    if (state == "up" || state.ends_with("down")) reading.state.up = state == "up";
    return reading.values.front().has_value();
  }

 private:
  std::string path_;
  std::shared_ptr<const Layout> layout_ = Layout::of(Source::netdev, {"carrier_down_count"});
};

}  // namespace

std::vector<DirectoryEntry> list_directory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  std::vector<DirectoryEntry> entries;
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    if (entry->d_name[0] != '.') entries.push_back({entry->d_name, entry->d_ino});
  }
  std::ranges::sort(entries, natural_less, &DirectoryEntry::name);
  return entries;
}

std::string read_attribute(const std::string& path) {
  Buffer buffer;
  return std::string(read_start(open_file(path), buffer).value_or(""));
}

void take_port_attribute(std::string_view file, std::string_view text, PortState& state) {
  const std::string_view word = trim(text.substr(text.find(':') + 1));  // of "4: ACTIVE"
  if (word.empty()) return;
  if (file == "state") {
    state.logical = word;
    state.up = matches("ACTIVE*", word);
  } else if (file == "phys_state") {
    state.physical = word;
  } else if (const auto rate = leading_number(text); file == "rate" && rate) {
    if (*rate >= 0 && *rate <= 1e6) state.rate_gbps = rate;
  }
}

bool is_setting(std::string_view file) {
  return file == "lifespan";
}

std::unique_ptr<Reader> directory_reader(Source source, std::string path) {
  return std::make_unique<DirectoryReader>(source, std::move(path));
}

std::unique_ptr<Reader> state_reader(std::string port, std::string pci) {
  return std::make_unique<StateReader>(std::move(port), std::move(pci));
}

std::unique_ptr<Reader> netdev_reader(std::string path) {
  return std::make_unique<NetdevReader>(std::move(path));
}

}  // namespace graylink::counters
