#include "counters/switch_list.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <sys/stat.h>

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "core/util/yaml_file.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr size_t kMaxSwitches = 16'384;
constexpr size_t kMaxMetrics = 256;
constexpr size_t kMaxTextBytes = 8192;  // each switch has a copy of the defaults

constexpr auto kKeys = std::to_array<std::string_view>({"defaults", "switches"});
constexpr YamlFormat kFormat{.most_mib = 4,
                             .keys = kKeys,
                             .remedy = "indent with spaces, and put passwords in single quotes"};

class ListReader {
 public:
  explicit ListReader(std::string name) : name_(std::move(name)) {}

  std::vector<SwitchEntry> read(const YAML::Node& document) const {
    SwitchEntry defaults;
    std::optional<YAML::Node> list;
    if (!document.IsMap()) refuse(document, "this is no list of switches; begin with `switches:`");
    for (const auto& field : document) {
      const std::string key = name_key(field.first.Scalar());
      if (key == "defaults") {
        take_fields(field.second, defaults);
      } else if (key == "switches" && !list) {
        list.emplace(field.second);
      } else {
        refuse(field.first, "this key is unknown or repeated; give `defaults` and `switches`");
      }
    }
    if (!list || !list->IsSequence() || list->size() == 0 || list->size() > kMaxSwitches) {
      refuse(list.value_or(document),
             "`switches` must list from 1 to 16,384; write `- name: leaf1`");
    }
    std::vector<SwitchEntry> entries;
    std::set<std::string> names;
    for (const YAML::Node& item : *list) {
      entries.push_back(entry_of(item, defaults));
      if (!names.insert(name_key(entries.back().name)).second) {
        refuse(item, quote(entries.back().name) + " is listed twice; remove one");
      }
    }
    return entries;
  }

 private:
  [[noreturn]] void refuse(const YAML::Node& node, std::string_view problem) const {
    throw Error("{}:{}: {}", name_, line_of(node), problem);
  }

  SwitchEntry entry_of(const YAML::Node& item, SwitchEntry entry) const {
    if (item.IsScalar()) {
      entry.name = item.Scalar();
    } else {
      take_fields(item, entry);
    }
    entry.name = trim(entry.name);
    if (entry.name.empty() || entry.name.size() > kMaxNameBytes) {
      refuse(item, "a switch needs a name of at most 255 bytes; give the topology's");
    }
    if (entry.target.address.empty()) entry.target.address = entry.name;
    entry.prometheus.switch_value = entry.target.address;
    if (!entry.prometheus.url.empty()) return entry;
    if (const std::string problem = snmp::problem_with(entry.target); !problem.empty()) {
      refuse(item, fmt::format("{}: {}", entry.name, problem));
    }
    return entry;
  }

  double number_of(const YAML::Node& value, std::string_view key, double least, double most) const {
    double number = 0;
    if (!YAML::convert<double>::decode(value, number) || std::isnan(number) || number < least ||
        number > most) {
      refuse(value,
             fmt::format("{} is out of range; give a number from {} to {}", key, least, most));
    }
    return number;
  }

  // A switch's own patterns come before those of the defaults.
  void take_metrics(const YAML::Node& metrics, PrometheusSource& source) const {
    if (!metrics.IsMap() || metrics.size() > kMaxMetrics)
      refuse(metrics,
             "metrics must map at most 256 names to meanings; write `my_crc_total: crc_errors`");
    auto place = source.metrics.begin();
    for (const auto& metric : metrics) {
      const std::string meaning = name_key(metric.second.Scalar());
      if (metric.first.Scalar().empty() || metric.first.Scalar().size() > kMaxNameBytes ||
          !is_prometheus_meaning(meaning))
        refuse(metric.first, quote(meaning) +
                                 " is no meaning that a switch's metric can have; give one that "
                                 "docs/counters.md lists, such as pauses_received");
      place = source.metrics.emplace(place, metric.first.Scalar(), meaning) + 1;
    }
  }

  void take_fields(const YAML::Node& fields, SwitchEntry& entry) const {
    if (fields.IsNull()) return;
    if (!fields.IsMap()) refuse(fields, "expected keys and values; write `name: leaf1`");
    snmp::Target& target = entry.target;
    const std::map<std::string, std::string*> texts{
        {"name", &entry.name},
        {"address", &target.address},
        {"community", &target.community},
        {"user", &target.user},
        {"auth", &target.auth},
        {"auth_password", &target.auth_password},
        {"privacy", &target.privacy},
        {"privacy_password", &target.privacy_password},
        {"context", &target.context},
        {"port_names", &entry.port_names},
        {"prometheus", &entry.prometheus.url},
        {"token", &entry.prometheus.token},
        {"switch_label", &entry.prometheus.switch_label},
        {"port_label", &entry.prometheus.port_label}};
    std::set<std::string> given;
    for (const auto& field : fields) {
      const std::string key = name_key(field.first.Scalar());
      const YAML::Node value = field.second;
      if (!given.insert(key).second) refuse(field.first, "this key is repeated; remove one");
      if (key == "timeout_s") {
        target.timeout =
            std::chrono::milliseconds(std::lround(1e3 * number_of(value, key, 0.05, 30)));
      } else if (key == "retries") {
        target.retries = static_cast<int>(number_of(value, key, 0, 5));
      } else if (key == "plain_token") {
        if (!YAML::convert<bool>::decode(value, entry.prometheus.plain_token)) {
          refuse(value, "plain_token is neither true nor false; give one of those");
        }
      } else if (key == "metrics") {
        take_metrics(value, entry.prometheus);
      } else if (!texts.contains(key)) {
        refuse(field.first,
               "this key is unknown; give name, address, community, user, auth, auth_password, "
               "privacy, privacy_password, context, port_names, prometheus, token, switch_label, "
               "port_label, plain_token, metrics, timeout_s or retries");
      } else if (value.Scalar().size() > kMaxTextBytes) {
        refuse(field.first, key + " is longer than 8 KiB; check that its quotes are closed");
      } else if (value.IsScalar()) {
        *texts.at(key) = value.Scalar();
      } else {
        refuse(field.first, key + " must be one piece of text; put it in quotes");
      }
    }
    if (given.contains("community") && given.contains("user")) {
      refuse(fields, "there is both a community and a user; keep one");
    }
    if (given.contains("community")) target.user.clear();  // one v2c switch among v3 ones
    if ((given.contains("community") || given.contains("user")) && !given.contains("prometheus"))
      entry.prometheus.url.clear();
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (!std::ranges::all_of(entry.prometheus.switch_label, is_plain))
      refuse(fields, "switch_label is no label's name; give one such as source");
    if (!std::set<std::string>{"ifname", "ifdescr", "ifalias"}.contains(
            name_key(entry.port_names))) {
      refuse(fields, "port_names is unknown; give ifName, ifDescr or ifAlias");
    }
  }

  std::string name_;
};

}  // namespace

std::vector<SwitchEntry> read_switch_list(const std::string& path) {
  InputFile file(path);
  LineReader lines(file, file.name());
  std::vector<SwitchEntry> entries = ListReader(file.name()).read(read_yaml(lines, kFormat));
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && (status.st_mode & S_IROTH) != 0) {
    log::warn("{} holds secrets that every user can read; run chmod o-r on it", path);
  }
  return entries;
}

}  // namespace graylink::counters
