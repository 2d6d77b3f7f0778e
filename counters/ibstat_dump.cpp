// The state of a host's ports, as ibstat, ibstatus and ibv_devinfo list it.
#include "core/util/document.hpp"
#include "counters/dump_formats.hpp"
#include "counters/sysfs.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

class Ibstat final : public DumpFormat {
 public:
  using DumpFormat::DumpFormat;

  bool take(std::string_view line, const Dump& context) override {
    if (matches("CA '*'", line) || matches("Infiniband device '*' port # status*", line) ||
        matches("hca_id:*", line)) {
      close();
      const std::vector<std::string_view> words = split(line, "' \t:");
      const bool has_port = words.size() > 4;
      dump_ = {.host = context.host,
               .device = std::string(has_port ? words[2] : words.back()),
               .t = context.t};
      if (has_port) dump_->port = Scanner(words[4]).whole().value_or(1);
      return true;
    }
    const size_t colon = line.find(':');
    if (!dump_ || colon == std::string_view::npos) return false;
    return take_field(lower(trim(line.substr(0, colon))), trim(line.substr(colon + 1)), *dump_);
  }

  void close() override {
    end_port();
    dump_.reset();
    type_.clear();
  }

 private:
  bool take_field(const std::string& key, std::string_view value, Dump& dump) {
    PortState& state = dump.reading.state;
    if (matches("port #", key) || key == "port") {
      end_port();
      dump.port =
          Scanner(key == "port" ? value : std::string_view(key).substr(4)).whole().value_or(1);
    } else if (key == "state") {
      take_port_attribute("state", value.substr(matches("PORT_*", value) ? 5 : 0), state);
    } else if (is_one_of(key, {"physical state", "phys state"})) {
      take_port_attribute("phys_state", value, state);
    } else if (key == "rate") {
      take_port_attribute("rate", value, state);
    } else if (is_one_of(key, {"ca type", "vendor_part_id"})) {
      type_ = value;
    } else if (is_one_of(key, {"link layer", "link_layer"})) {
      layer_ = value;
    } else {
      return !contains(key, "_") ||
             is_one_of(key.substr(key.rfind('_')),
                       {"_ver", "_guid", "_id", "_cnt", "_mtu", "_lid", "_lmc"});
    }
    return true;
  }

  void end_port() {
    if (!dump_ || !dump_->reading.state.up) return;
    dump_->model = trim(type_ + ' ' + layer_);
    add(*dump_, Source::state);
    dump_->reading.state = {};
  }

  std::optional<Dump> dump_;
  std::string type_;
  std::string layer_;
};

}  // namespace

std::unique_ptr<DumpFormat> ibstat_format(const LineReader& lines, DumpFile& file) {
  return std::make_unique<Ibstat>(lines, file);
}

}  // namespace graylink::counters
