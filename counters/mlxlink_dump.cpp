// NVIDIA's mlxlink, with any of -m, -c and -e.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/util/json_reader.hpp"
#include "core/util/text.hpp"
#include "counters/dump_formats.hpp"
#include "counters/module.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

// After FEC. IEEE 802.3 allows 1e-13 from 200 Gb/s up, and this much below.
constexpr double kWorstEffectiveBer = 1e-12;
constexpr size_t kMaxFields = 512;

constexpr auto kMlxlinkCounters =
    std::to_array<std::string_view>({"Effective Physical Errors", "Symbol Errors",
                                     "Link Down Counter", "Link Error Recovery Counter"});

// "1.886,1.989 [-10.41..6]"
std::vector<Light> lanes_in(std::string_view text) {
  const std::string_view limits = text.substr(std::min(text.find('['), text.size()));
  const size_t dots = limits.find("..");
  const bool has_limits = dots != std::string_view::npos && dots > 0;
  std::vector<Light> lanes;
  for (const std::string_view word : split(text.substr(0, text.find('[')), ", ")) {
    if (const auto dbm = leading_number(word); dbm && lanes.size() < 32) {
      lanes.push_back(has_limits ? lane_of(*dbm, leading_number(limits.substr(1, dots - 1)),
                                           leading_number(limits.substr(dots + 2)))
                                 : Light{*dbm});
    }
  }
  return lanes;
}

class Mlxlink final : public DumpFormat {
 public:
  using DumpFormat::DumpFormat;

  bool take(std::string_view line, const Dump& context) override {
    const size_t colon = line.find(" :");
    const std::string key = name_key(line.substr(0, colon));
    const bool is_heading = key == "operational info" || key == "troubleshooting info" ||
                            key == "physical counters and ber info" || key == "module info";
    if (key == "operational info" || fields_.contains(key)) close();
    if (!dump_ && (is_heading || matches("effective physical *", key) || key == "status opcode"))
      dump_ = context;
    if (!dump_ || colon == std::string_view::npos) return is_heading;
    // Several sections have a "Speed" or a "Width" of their own, so only the counters mark a
    // repeat.
    const bool may_repeat = !matches("effective physical *", key);
    if (fields_.size() + others_.size() < kMaxFields)
      (may_repeat ? others_ : fields_).try_emplace(key, trim(line.substr(colon + 2)));
    return true;
  }

  void close() override {
    if (!dump_) return;
    fields_.merge(others_);
    Counts counts;
    for (const std::string_view name : kMlxlinkCounters) {
      if (const auto count = whole_number(field(name))) counts.emplace_back(name, *count);
    }
    if (!counts.empty()) add(*dump_, Source::mlxlink, counts);
    if (const std::string_view state = field("State"); !state.empty()) {
      Dump dump = *dump_;
      dump.reading.state = {.up = matches("Active*", state),
                            .logical = std::string(state),
                            .physical = std::string(field("Physical state"))};
      if (matches("#G*", field("Speed")))
        dump.reading.state.rate_gbps = leading_number(field("Speed"));
      add(std::move(dump), Source::state);
    }
    dump_->reading.state = module();
    add(*dump_, Source::module);
    dump_.reset();
    fields_.clear();
    others_.clear();
  }

 private:
  std::string_view field(std::string_view name) const {
    const auto found = fields_.find(name_key(name));
    return found == fields_.end() ? std::string_view() : found->second;
  }

  PortState module() const {
    using What = EventRecord::What;
    PortState state;
    state.module = trim(fmt::format("{} {}", field("Vendor Name"), field("Vendor Part Number")));
    state.rx_lanes = lanes_in(field("Rx Power Current [dBm]"));
    state.tx_lanes = lanes_in(field("Tx Power Current [dBm]"));
    const std::string_view advice = field("Recommendation");
    const uint64_t errors = whole_number(field("Effective Physical Errors")).value_or(0);
    if (matches("*signal integrity*", advice))
      state.complaints.emplace_back(What::bad_signal,
                                    "mlxlink reports a bad signal: " + quote(advice));
    if (const double ber = leading_number(field("Effective Physical BER")).value_or(0);
        errors > 0 && ber >= kWorstEffectiveBer) {
      state.complaints.emplace_back(What::bad_signal,
                                    fmt::format("FEC left {}, a ratio of {:.0e}",
                                                count_of(errors, "uncorrected error"), ber));
    }
    if (matches("*unsupported cable*", advice) || matches("*bus stuck*", advice) ||
        matches("*power budget*", advice))
      state.complaints.emplace_back(What::bad_module, "mlxlink reports " + quote(advice));
    const std::vector<Light> heat = lanes_in(field("Temperature [C]"));
    if (matches("*high temperature*", advice) ||
        (!heat.empty() && heat[0].high_dbm && heat[0].dbm > heat[0].high_dbm))
      state.complaints.emplace_back(
          What::overheating, "its module's temperature is " + quote(field("Temperature [C]")));
    return state;
  }

  std::optional<Dump> dump_;
  std::map<std::string, std::string> fields_;
  std::map<std::string, std::string> others_;
};

// A field is text, or has a list of values for its lanes.
std::string text_of_field(const JsonValue& value) {
  if (!value.is_object() && !value.is_array()) return value.name();
  const auto values = value.is_array() ? value : value.find("values");
  std::vector<std::string> parts;
  for (const JsonValue& item : values ? values->items() : std::vector<JsonValue>())
    parts.push_back(item.name());
  return fmt::format("{}", fmt::join(parts, ","));
}

}  // namespace

std::unique_ptr<DumpFormat> mlxlink_format(const LineReader& lines, DumpFile& file) {
  return std::make_unique<Mlxlink>(lines, file);
}

std::vector<std::string> lines_of_mlxlink_json(std::string_view json) {
  JsonParser parser;
  const JsonValue root = parser.parse(json);
  const JsonValue result = root.at("result");
  const JsonValue output = result.at("output");
  std::vector<std::string> lines{"Operational Info"};
  for (const auto& [heading, section] : output.fields()) {
    for (const auto& [key, value] : section.fields()) {
      try {
        lines.push_back(fmt::format("{} : {}", key, text_of_field(value)));
      } catch (const Error&) {
        continue;  // it is empty, or is none of the fields that are read
      }
    }
  }
  return lines;
}

}  // namespace graylink::counters
