#include "counters/dump_sections.hpp"

#include <algorithm>

#include "core/topology/names.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/text.hpp"
#include "counters/paste.hpp"
#include "counters/sysfs.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

using Words = std::span<const std::string_view>;

constexpr size_t kMaxCountersInDump = 100'000;
constexpr size_t kMaxWarnings = 10;

// "rx_crc_errors_phy" and "[0]: rx_errors" are a driver's names, and "Ticket" and "rack no" are
// not.
bool looks_like_counter(std::string_view name) {
  return matches("[#]: *", name) || (name.find('_') != std::string_view::npos &&
                                     name.find_first_of(" \t\"=/") == std::string_view::npos);
}

std::optional<uint32_t> port_number(std::string_view text) {
  const auto number = whole_number(text);
  return number && *number <= UINT16_MAX ? std::optional(static_cast<uint32_t>(*number))
                                         : std::nullopt;
}

// The word after `key`, or nothing.
std::string_view word_after(Words words, std::string_view key) {
  const auto found = std::ranges::find_if(words, [&](auto word) { return matches(key, word); });
  return words.end() - found >= 2 ? found[1] : "";
}

std::optional<Source> source_of_directory(std::string_view name) {
  for (const Source source : {Source::counters, Source::counters_ext, Source::hw_counters}) {
    if (name == name_of(source)) return source;
  }
  return std::nullopt;
}

// "link mlx5_2/1 cntn 4 pid 77 comm ib_write_bw rx_write_requests 9 ..."
QpSet qp_set_in(Words words) {
  QpSet set;
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const std::optional<uint64_t> value = whole_number(words[i + 1]);
    if (words[i] == "comm") set.program = words[i + 1];
    if (!value) continue;
    if (words[i] == "cntn") {
      set.id = static_cast<uint32_t>(*value);
    } else if (words[i] == "pid") {
      set.pid = static_cast<uint32_t>(*value);
    } else {
      set.counters.emplace_back(words[i], *value);
    }
  }
  return set;
}

// Returned as text, so that add() can report a value that is not a count.
std::string count_in(const JsonValue& value) {
  try {
    return std::to_string(value.whole(UINT64_MAX));
  } catch (const Error&) {
    return std::string(value.text());
  }
}

}  // namespace

DumpSections::DumpSections(const LineReader& lines, std::string host, DumpFile& file)
    : lines_(lines), host_(std::move(host)), file_(file) {
  for (const auto make :
       {ibdiagnet_format, node_exporter_format, mlxlink_format, ibstat_format, switch_table_format})
    formats_.push_back(make(lines, file));
}

DumpSections::Section& DumpSections::open(Source source, bool titled) {
  close();
  return section_.emplace(Section{.dump = {.host = host_,
                                           .interface = interface_,
                                           .t = t_,
                                           .titled = titled,
                                           .reading = {.source = source}}});
}

DumpSections::Section& DumpSections::open_rdma(Source source, std::string_view device,
                                               uint32_t port) {
  Section& section = open(source, true);
  section.dump.device = device.substr(0, kMaxNameBytes);
  section.dump.port = port;
  section.dump.interface.clear();
  return section;
}

DumpSections::Section* DumpSections::current(Source source) {
  return section_ && section_->dump.reading.source == source ? &*section_ : nullptr;
}

void DumpSections::close() {
  end_section();
  for (const auto& format : formats_) format->close();
}

// Bare "name: value" lines may be ethtool's, or those of sysfs's two folders, and only their names
// tell. A name that neither folder has goes with the one before it.
void DumpSections::add_by_source(Section& section) {
  const auto standard = Layout::of(Source::counters, section.names);
  const auto of_driver = Layout::of(Source::hw_counters, section.names);
  if (!section.dump.interface.empty() || standard->terms.size() + of_driver->terms.size() <=
                                             section.dump.reading.layout->terms.size()) {
    file_.dumps.push_back(std::move(section.dump));
    return;
  }
  Source source =
      standard->terms.size() > of_driver->terms.size() ? Source::counters : Source::hw_counters;
  std::map<Source, Section> parts;
  for (size_t i = 0; i < section.names.size(); ++i) {
    if (standard->counters[i].understood != of_driver->counters[i].understood)
      source = standard->counters[i].understood ? Source::counters : Source::hw_counters;
    if (is_setting(section.names[i])) continue;
    parts[source].names.push_back(section.names[i]);
    parts[source].dump.reading.values.push_back(section.dump.reading.values[i]);
  }
  section.dump.device = device_;
  for (auto& [folder, part] : parts) {
    section.dump.reading = {.source = folder,
                            .layout = Layout::of(folder, part.names),
                            .values = std::move(part.dump.reading.values)};
    file_.dumps.push_back(section.dump);
  }
}

// From "show_counters mlx5_1", "mlxlink -d 0000:3b:00.0" or a path in sysfs.
void DumpSections::learn_device(std::string_view line) {
  const std::vector<std::string_view> words = split(line, " \t/'\"");
  const auto named = std::ranges::find_if(
      words, [](std::string_view it) { return is_rdma_device(it) && matches("*#*", it); });
  std::string_view device = named != words.end() ? *named : "";
  if (device.empty() && matches("*mlxlink *", line)) {
    device = word_after(split(line), "-d");
    device.remove_prefix(device.rfind('/') + 1);
  }
  if (device.empty()) return;
  close();
  device_ = trim(device.substr(0, matches("*:", device) ? device.size() - 1 : kMaxNameBytes / 2));
}

void DumpSections::end_section() {
  if (!section_) return;
  Section section = std::move(*section_);
  section_.reset();
  Reading& reading = section.dump.reading;
  if (reading.source == Source::module) reading.state = section.module.state();
  if (!section.names.empty()) reading.layout = Layout::of(reading.source, section.names);
  const bool counts = reading.source == Source::ethtool || reading.source == Source::hw_counters;
  if (counts && section.names.empty()) return;
  if (file_.dumps.size() >= kMaxDumpsInFile) {
    throw Error("{}:{}: there are more than {} dumps; split the file", lines_.name(),
                lines_.line_number(), format_count(kMaxDumpsInFile));
  }
  if (reading.source == Source::ethtool && !section.dump.titled) {
    add_by_source(section);
  } else {
    file_.dumps.push_back(std::move(section.dump));
  }
}

void DumpSections::set_time(double t) {
  close();
  t_ = t;
}

void DumpSections::add(Section& section, std::string_view name, std::string_view value) {
  if (section.names.size() == kMaxCountersInDump || name.size() > kMaxNameBytes) {
    throw Error(
        "{}:{}: a dump may hold {} counters with names of {} bytes; check that this is the "
        "right file",
        lines_.name(), lines_.line_number(), format_count(kMaxCountersInDump), kMaxNameBytes);
  }
  section.names.emplace_back(name);
  section.interrupted = false;
  const bool readable = section.dump.reading.values.emplace_back(whole_number(value)).has_value();
  if (!readable && !value.starts_with("N/A") && file_.warnings.size() < kMaxWarnings) {
    file_.warnings.push_back(fmt::format("{}:{}: {} is {}, not a count; it is shown as unavailable",
                                         lines_.name(), lines_.line_number(), name, quote(value)));
  }
}

void DumpSections::take(std::string_view line) {
  if (const auto command = command_in(line)) {
    close();
    if (!command->host.empty()) host_ = command->host;
    interface_ = command->interface;
    device_.clear();
    learn_device(line);
    return;
  }
  const Dump context{.host = host_, .device = device_, .t = t_};
  if (take_title(line) || take_link(line) ||
      std::ranges::any_of(formats_, [&](const auto& it) { return it->take(line, context); }) ||
      take_sysfs_file(line) || take_field(line) || take_rdma_words(split(line)))
    return;
  if (section_) section_->interrupted = true;
  if (!section_ || !section_->dump.titled) learn_device(line);
}

bool DumpSections::take_title(std::string_view line) {
  if (matches("NIC statistics*", line)) {
    open(Source::ethtool, true);
    return true;
  }
  const bool fec = matches("FEC parameters for *:", line);
  if (!fec && !matches("Settings for *:", line)) return false;
  interface_ = split(line, " \t:").back().substr(0, kMaxNameBytes);
  open(fec ? Source::fec : Source::state, true);
  return true;
}

// A line of `rdma statistic`, `rdma link` or `ibdev2netdev`.
bool DumpSections::take_link(std::string_view line) {
  if (matches("* port # ==> * (*)", line)) {
    const std::vector<std::string_view> words = split(line);
    Dump& dump = open_rdma(Source::state, words[0], port_number(words[2]).value_or(1)).dump;
    dump.interface = word_after(words, "==>");
    dump.reading.state.up = matches("(Up)", words.back());
    return true;
  }
  if (!matches("link*/#*", line)) return false;
  const std::vector<std::string_view> words = split(line);
  if (words.size() < 2 || !matches("link", words[0]) || !matches("*/#", words[1])) return false;
  const std::string_view device = words[1].substr(0, words[1].rfind('/'));
  const auto port = port_number(words[1].substr(device.size() + 1));
  if (!port || device.empty()) return false;

  const Words rest = Words(words).subspan(2);
  if (const std::string_view state = word_after(rest, "state"); !state.empty()) {
    Dump& dump = open_rdma(Source::state, device, *port).dump;
    dump.interface = word_after(rest, "netdev");
    take_port_attribute("state", state, dump.reading.state);
    take_port_attribute("phys_state", word_after(rest, "physical_state"), dump.reading.state);
  } else if (!word_after(rest, "cntn").empty()) {
    open_rdma(Source::qp_sets, device, *port).dump.reading.qp_sets.push_back(qp_set_in(rest));
  } else {
    open_rdma(Source::hw_counters, device, *port);
    take_rdma_words(rest);
  }
  return true;
}

// Names and values in turn. A name may be several words, and a mail may wrap the line anywhere.
bool DumpSections::take_rdma_words(Words words) {
  Section* section = current(Source::hw_counters);
  if (section == nullptr || words.empty()) return false;
  // Prose may follow a dump. irdma's and hfi1's counter names look like prose, but never end a
  // line.
  const bool may_be_plain = section->names.empty() || !section->wrapped_name.empty() ||
                            !looks_like_counter(section->names.front());
  const bool counts = std::ranges::any_of(words, looks_like_counter) &&
                      (words.size() == 1 || whole_number(words[0]) || whole_number(words[1]));
  if (!counts && (section->interrupted || !may_be_plain || !whole_number(words.back())))
    return false;
  std::string& name = section->wrapped_name;
  for (const std::string_view word : words) {
    // No name has both an underscore and a space, so what follows one is its value.
    if (!name.empty() && (whole_number(word) || looks_like_counter(name))) {
      add(*section, std::exchange(name, ""), word);
    } else {
      name.append(name.empty() ? "" : " ").append(word);
    }
  }
  return true;
}

// A line of `grep -r . /sys/class/infiniband/*/ports`.
bool DumpSections::take_sysfs_file(std::string_view line) {
  const size_t colon = line.find(':');
  const std::string_view path = line.substr(0, colon);
  if (colon == std::string_view::npos || !matches("*/ports/#/*", path)) return false;
  const std::vector<std::string_view> parts = split(path, "/");
  const auto ports = std::ranges::find(parts, "ports");
  if (ports == parts.begin() || parts.end() - ports < 3) return false;
  const auto port = port_number(ports[1]);
  const std::string_view file = parts.back();
  const auto source = file == "state" || file == "phys_state" || file == "rate"
                          ? Source::state
                          : source_of_directory(ports[2]);
  if (!port || !source || is_setting(file)) return true;

  Section* section = current(*source);
  if (section == nullptr || section->dump.device != ports[-1] || section->dump.port != *port ||
      (!section->names.empty() && section->names.front() == file)) {
    section = &open_rdma(*source, ports[-1], *port);
  }
  const std::string_view value = trim(line.substr(colon + 1));
  if (source == Source::state) {
    take_port_attribute(file, value, section->dump.reading.state);
  } else {
    add(*section, file, value);
  }
  return true;
}

// "KEY: VALUE", as all of ethtool's output is.
bool DumpSections::take_field(std::string_view line) {
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view key = trim(line.substr(0, colon));
  const std::string_view value = trim(line.substr(colon + 1));

  Section* module = current(Source::module);
  if (ModuleText::owns(key) && (value.starts_with("0x") || matches("*mW*", value)) &&
      (module == nullptr || module->module.repeats(key))) {
    module = &open(Source::module, false);
  }
  if (module != nullptr && !looks_like_counter(key)) {
    module->module.take(key, value);
    return true;
  }
  if (Section* settings = current(Source::state); settings != nullptr && !looks_like_counter(key)) {
    PortState& state = settings->dump.reading.state;
    const double mbps = leading_number(value).value_or(0);
    if (matches("Speed", key) && mbps > 0 && mbps < 1e9) state.rate_gbps = mbps / 1000;
    if (matches("Link detected", key)) state.up = matches("yes*", value);
    return true;
  }
  if (Section* sets = current(Source::qp_sets); sets != nullptr && key == "LQPN") {
    for (const std::string_view word : split(value, "<>, ")) {
      const auto qpn = static_cast<uint32_t>(whole_number(word).value_or(0));
      sets->dump.reading.qp_sets.back().qpns.push_back(qpn);
    }
    return true;
  }
  const size_t last = line.rfind(':');  // bnxt_en's names hold one
  std::string_view name = trim(line.substr(0, last));
  if (matches("*counters/*", name) || name.starts_with("./"))
    name.remove_prefix(name.rfind('/') + 1);  // grep's
  return take_fec_field(key, value) || take_statistic(name, trim(line.substr(last + 1)));
}

bool DumpSections::take_fec_field(std::string_view key, std::string_view value) {
  const bool statistic = matches("corrected_blocks", key) || matches("corrected_bits", key) ||
                         matches("uncorrectable_blocks", key);
  Section* section = current(Source::fec);
  if (section == nullptr && (!statistic || current(Source::ethtool) != nullptr)) return false;
  if (section == nullptr || (!section->names.empty() && section->names.front() == key)) {
    section = &open(Source::fec, false);
  }
  if (statistic || matches("fec_symbol_err_*", key)) {
    section->lane_owner = key;
    add(*section, key, trim(value.substr(0, value.find('['))));
  } else if (matches("Lane #", key)) {
    add(*section, fmt::format("{}_lane_{}", section->lane_owner, split(key).back()), value);
  } else if (matches("Active FEC encoding*", key)) {
    section->dump.reading.state.fec = value;
  } else {
    return !looks_like_counter(key);
  }
  return true;
}

bool DumpSections::take_statistic(std::string_view name, std::string_view value) {
  Section* section = current(Source::ethtool);
  const bool number = whole_number(value).has_value();
  // After prose or a truncation, accept only names that look like counters, unless this driver's
  // names never do.
  if (section == nullptr ||
      (section->interrupted && (section->names.empty() || looks_like_counter(section->names[0])))) {
    if (!looks_like_counter(name) || !number) return false;
  } else if (!number && !looks_like_counter(name)) {
    return false;
  }
  // A dump may repeat a name. But in excerpts without headings, only the first name coming again
  // marks the start of the next.
  const bool begins_again = section != nullptr && (!section->dump.titled || section->interrupted) &&
                            !section->names.empty() && section->names.front() == name;
  add(section == nullptr || begins_again ? open(Source::ethtool, false) : *section, name, value);
  return true;
}

void DumpSections::take_json(std::string_view text) {
  JsonParser parser;
  const JsonValue document = parser.parse(text);
  for (const JsonValue& item : document.items()) {
    const std::string name = item.at("ifname").name();
    const auto port = item.whole_at<uint16_t>("port");
    if (!port) {
      interface_ = name;
      Section& section = open(Source::fec, true);
      const auto statistics = item.find("statistics");
      if (!statistics) item.refuse("of ethtool's JSON, only that of `-I --show-fec` is read");
      for (const auto& [key, value] : statistics->fields()) {
        if (!value.is_object()) continue;
        add(section, key, std::to_string(value.at("total").whole(UINT64_MAX)));
      }
    } else if (item.find("state")) {
      Dump& dump = open_rdma(Source::state, name, *port).dump;
      dump.interface = item.name_at("netdev");
      take_port_attribute("state", item.name_at("state"), dump.reading.state);
      take_port_attribute("phys_state", item.name_at("physical_state"), dump.reading.state);
    } else if (item.find("cntn")) {
      item.refuse("save `rdma statistic qp show` without -j");
    } else {
      Section& section = open_rdma(Source::hw_counters, name, *port);
      for (const auto& [key, value] : item.fields()) {
        if (matches("ifname", key) || matches("ifindex", key) || matches("port", key)) continue;
        const std::string count = count_in(value);
        if (whole_number(count) || looks_like_counter(key)) add(section, key, count);
      }
    }
  }
  close();
}

}  // namespace graylink::counters
