#include "counters/sysfs.hpp"

#include <array>
#include <system_error>

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.hpp"
#include "base/os_error.hpp"
#include "core/text.hpp"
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

// Files stay open, which saves two calls in three, but leave half of the descriptors free.
int descriptors_to_hold() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur / 2, 4096));
}

class DirectoryReader final : public Reader {
 public:
  DirectoryReader(Source source, std::string path) : source_(source), path_(std::move(path)) {}

  bool read(Reading& reading) override {
    struct stat status{};
    if (stat(path_.c_str(), &status) != 0) {
      const int code = errno;
      files_.clear();
      if (code == ENOENT || code == ENOTDIR) return false;
      throw OsError(code, "read " + path_, "check its permissions");
    }
    if (files_.empty() || may_have_changed(status)) list(status);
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
    Fd fd;
    Backoff backoff;
    std::string problem;
  };

  // In a copy of sysfs, files can be replaced. A change within the clock's tick of the last one
  // leaves no trace, so a listing that was made that soon is made again.
  bool may_have_changed(const struct stat& status) const {
    constexpr auto kTick = std::chrono::milliseconds(20);
    return status.st_ino != inode_ || changed_at(status) != changed_ ||
           std::chrono::abs(listed_ - changed_) < kTick;
  }

  static std::chrono::nanoseconds changed_at(const struct stat& status) {
    return std::chrono::seconds(status.st_ctim.tv_sec) +
           std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  }

  void list(const struct stat& status) {
    inode_ = status.st_ino;
    changed_ = changed_at(status);
    listed_ = std::chrono::system_clock::now().time_since_epoch();
    hold_below_ = descriptors_to_hold();
    if (access(path_.c_str(), R_OK | X_OK) != 0) {
      const int code = errno;
      throw OsError(code, "read " + path_, "check its permissions");
    }
    std::vector<File> old = std::exchange(files_, {});
    std::vector<std::string> names;
    for (const auto& [name, inode] : list_directory(path_)) {
      if (is_setting(name)) continue;
      const auto known = std::ranges::find(old, name, &File::name);
      files_.push_back(known == old.end() ? File{name}
                                          : File{name, {}, known->backoff, known->problem});
      names.push_back(name);
    }
    layout_ = Layout::of(source_, names);
  }

  std::optional<uint64_t> value_of(File& file) const {
    if (!file.fd) file.fd = open_file(path_ + '/' + file.name);
    Buffer buffer;
    const auto text = read_start(file.fd, buffer);
    const auto value = text ? whole_number(*text) : std::nullopt;
    if (value) {
      file.backoff.succeeded();
    } else {
      file.problem = text ? "it holds " + quote(*text) : std::generic_category().message(errno);
      file.backoff.failed();
    }
    if (!value || file.fd.get() >= hold_below_) file.fd = Fd();
    return value;
  }

  Source source_;
  std::string path_;
  std::vector<File> files_;
  std::shared_ptr<const Layout> layout_;
  ino_t inode_ = 0;
  std::chrono::nanoseconds changed_{};
  std::chrono::nanoseconds listed_{};
  int hold_below_ = 0;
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
  StateReader(std::string port, std::string pci) : port_(std::move(port)), pci_(std::move(pci)) {}

  bool read(Reading& reading) override {
    for (const char* file : {"state", "phys_state", "rate"}) {
      take_port_attribute(file, read_attribute(port_ + '/' + file), reading.state);
    }
    if (!pci_.empty()) reading.state.pcie = pcie_link(pci_, "current");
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
