#include "counters/ethtool.hpp"

#include <array>
#include <cstring>

#include <linux/ethtool_netlink.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.hpp"
#include "base/netlink.hpp"
#include "base/os_error.hpp"
#include "counters/module.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

using netlink::Attributes;
using netlink::Request;

// A command of the ethtool ioctl: a header that ends in an array.
template <class Header>
class Command {
 public:
  Command(const Header& header, size_t array_bytes)
      : memory_(::operator new(sizeof(Header) + array_bytes)) {
    std::memcpy(memory_.get(), &header, sizeof(Header));
  }

  // Returns false if the driver does not know the command.
  bool send(const std::string& interface) {
    const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(memory_.get());
    if (socket && ioctl(socket.get(), SIOCETHTOOL, &request) == 0) return true;
    if (errno == EOPNOTSUPP) return false;
    throw OsError(errno, "query the driver's statistics", "read the kernel's log");
  }

  Header* operator->() { return static_cast<Header*>(memory_.get()); }

 private:
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory); }
  };

  std::unique_ptr<void, Free> memory_;  // not cleared, so that the unused part takes no pages
};

class StatisticsReader final : public Reader {
 public:
  StatisticsReader(std::string interface, bool per_queue)
      : interface_(std::move(interface)), per_queue_(per_queue) {}

  bool read(Reading& reading) override {
    Command<ethtool_sset_info> info({.cmd = ETHTOOL_GSSET_INFO, .sset_mask = 1 << ETH_SS_STATS},
                                    sizeof(uint32_t));
    if (!info.send(interface_) || info->sset_mask == 0 || info->data[0] == 0) return false;
    const uint32_t count = info->data[0];
    if (count != count_ || Clock::now() > names_due_) read_names(count);

    Command<ethtool_stats> values({.cmd = ETHTOOL_GSTATS, .n_stats = count},
                                  with_slack(count) * sizeof(uint64_t));
    if (!values.send(interface_)) return false;
    if (values->n_stats != count_) changed();
    reading.layout = layout_;
    reading.values.reserve(kept_.size());
    for (const uint32_t index : kept_) reading.values.emplace_back(values->data[index]);
    return true;
  }

 private:
  // The kernel ignores the buffer's size, and writes as many entries as the driver has by then.
  // Each channel that was added since the count was read adds tens of entries.
  static size_t with_slack(uint32_t count) { return size_t{count} + 16384; }

  [[noreturn]] void changed() {
    count_ = 0;
    throw OsError(EAGAIN, "match the driver's statistics to their names", "they are read again");
  }

  void read_names(uint32_t count) {
    Command<ethtool_gstrings> strings(
        {.cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_STATS, .len = count},
        with_slack(count) * ETH_GSTRING_LEN);
    if (!strings.send(interface_) || strings->len != count) changed();
    std::vector<std::string> names;
    kept_.clear();
    for (uint32_t i = 0; i < count; ++i) {
      const auto* text = reinterpret_cast<const char*>(strings->data) + size_t{i} * ETH_GSTRING_LEN;
      const std::string_view name = trim({text, strnlen(text, ETH_GSTRING_LEN)});
      if (!per_queue_ && is_per_queue(name)) continue;
      names.emplace_back(name);
      kept_.push_back(i);
    }
    layout_ = Layout::of(Source::ethtool, names);
    count_ = count;
    // Moving PFC to another priority renames counters without changing their number.
    names_due_ = Clock::now() + std::chrono::minutes(1);
  }

  std::string interface_;
  bool per_queue_;
  uint32_t count_ = 0;
  std::vector<uint32_t> kept_;
  std::shared_ptr<const Layout> layout_;
  Clock::time_point names_due_;
};

// Asks ethtool's netlink family about one interface.
class Query {
 public:
  explicit Query(const std::string& interface)
      : interface_(interface),
        socket_(NETLINK_GENERIC),
        family_(socket_.family(ETHTOOL_GENL_NAME)) {}

  Request request(uint8_t command, uint32_t flags = 0) const {
    constexpr uint16_t kHeader = 1;  // the first attribute of every command
    Request request = Request::generic(family_.value_or(0), command, ETHTOOL_GENL_VERSION);
    request.put_nest(kHeader, [&] {
      request.put_text(ETHTOOL_A_HEADER_DEV_NAME, interface_);
      request.put_u32(ETHTOOL_A_HEADER_FLAGS, flags | ETHTOOL_FLAG_COMPACT_BITSETS);
    });
    return request;
  }

  int ask(Request& request, const std::function<void(const Attributes&)>& visit) {
    return family_ ? socket_.ask(request, visit) : EOPNOTSUPP;
  }

 private:
  const std::string& interface_;
  netlink::Socket socket_;
  std::optional<uint16_t> family_;
};

std::string encoding_named(std::optional<uint32_t> link_mode) {
  if (link_mode == ETHTOOL_LINK_MODE_FEC_RS_BIT) return "RS";
  if (link_mode == ETHTOOL_LINK_MODE_FEC_BASER_BIT) return "BaseR";
  if (link_mode == ETHTOOL_LINK_MODE_FEC_LLRS_BIT) return "LLRS";
  return link_mode == ETHTOOL_LINK_MODE_FEC_NONE_BIT ? "Off" : "";
}

// Each statistic is an array: the total, then the lanes.
void take_fec(const Attributes& reply, Reading& reading) {
  constexpr auto kStatistics = std::to_array<std::pair<uint16_t, const char*>>(
      {{ETHTOOL_A_FEC_STAT_CORRECTED, "corrected_blocks"},
       {ETHTOOL_A_FEC_STAT_UNCORR, "uncorrectable_blocks"},
       {ETHTOOL_A_FEC_STAT_CORR_BITS, "corrected_bits"}});
  reading.state.fec = encoding_named(reply.number<uint32_t>(ETHTOOL_A_FEC_ACTIVE));
  std::vector<std::string> names;
  for (const auto& [type, name] : kStatistics) {
    const std::span<const uint8_t> bytes = reply.nest(ETHTOOL_A_FEC_STATS).bytes(type);
    for (size_t i = 0; i < bytes.size() / sizeof(uint64_t); ++i) {
      uint64_t value = 0;
      std::memcpy(&value, &bytes[i * sizeof(value)], sizeof(value));
      names.push_back(i == 0 ? name : fmt::format("{}_lane_{}", name, i - 1));
      reading.values.emplace_back(value);
    }
  }
  // From Linux 6.18, whose headers name these. A bin may span several numbers of wrong symbols.
  constexpr uint16_t kHistogramBin = 5;
  constexpr uint16_t kBinLow = 2;
  constexpr uint16_t kBinValue = 4;  // of 32 or 64 bits
  for (const Attributes& bin : reply.nest(ETHTOOL_A_FEC_STATS).nests(kHistogramBin)) {
    const uint32_t wrong = bin.number<uint32_t>(kBinLow).value_or(0);
    if (wrong == 0) continue;
    names.push_back(fmt::format("{}{}", kFecBinPrefix, wrong));
    reading.values.emplace_back(
        bin.number<uint64_t>(kBinValue).value_or(bin.number<uint32_t>(kBinValue).value_or(0)));
  }
  reading.layout = Layout::of(Source::fec, names);
}

class FecReader final : public Reader {
 public:
  explicit FecReader(std::string interface) : interface_(std::move(interface)) {}

  bool read(Reading& reading) override {
    Query query(interface_);
    Request request = query.request(ETHTOOL_MSG_FEC_GET, ETHTOOL_FLAG_STATS);
    const int code = query.ask(request, [&](const Attributes& reply) { take_fec(reply, reading); });
    if (code == 0 || code == EOPNOTSUPP) return code == 0;
    throw OsError(code, "query the FEC statistics", "read the kernel's log");
  }

 private:
  std::string interface_;
};

class ModuleReader final : public Reader {
 public:
  explicit ModuleReader(std::string interface) : interface_(std::move(interface)) {}

  bool read(Reading& reading) override {
    Query query(interface_);
    const auto state = read_module([&](const ModuleRange& range) {
      Request request = query.request(ETHTOOL_MSG_MODULE_EEPROM_GET);
      request.put_u32(ETHTOOL_A_MODULE_EEPROM_OFFSET, range.offset)
          .put_u32(ETHTOOL_A_MODULE_EEPROM_LENGTH, range.length)
          .put_u8(ETHTOOL_A_MODULE_EEPROM_PAGE, range.page)
          .put_u8(ETHTOOL_A_MODULE_EEPROM_I2C_ADDRESS, range.i2c_address);
      std::vector<uint8_t> bytes;
      const int code = query.ask(request, [&](const Attributes& reply) {
        const std::span<const uint8_t> data = reply.bytes(ETHTOOL_A_MODULE_EEPROM_DATA);
        if (data.size() == range.length) bytes.assign(data.begin(), data.end());
      });
      // Drivers return many different errors for an empty cage or a missing EEPROM page.
      if (code == EPERM) throw OsError(code, "read the module's light", "grant CAP_NET_ADMIN");
      return bytes;
    });
    if (state) reading.state = *state;
    return state.has_value();
  }

 private:
  std::string interface_;
};

}  // namespace

std::unique_ptr<Reader> ethtool_statistics_reader(std::string interface, bool per_queue) {
  return std::make_unique<StatisticsReader>(std::move(interface), per_queue);
}

std::unique_ptr<Reader> fec_reader(std::string interface) {
  return std::make_unique<FecReader>(std::move(interface));
}

std::unique_ptr<Reader> module_reader(std::string interface) {
  return std::make_unique<ModuleReader>(std::move(interface));
}

}  // namespace graylink::counters
