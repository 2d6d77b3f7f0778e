#include "cli/options/config_file.hpp"

#include <algorithm>

#include "base/input_file.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "core/util/yaml_file.hpp"

namespace graylink::cli {
namespace {

constexpr int kMaxDepth = 4;
constexpr size_t kMaxSettings = 256;

// NOLINTNEXTLINE(misc-no-recursion): it stops at kMaxDepth
void add_settings(const YAML::Node& map, const std::string& prefix, int depth,
                  const std::string& path, std::vector<Setting>& settings) {
  for (const auto& entry : map) {
    Setting setting{prefix + name_key(entry.first.Scalar()), {}, line_of(entry.first)};
    std::ranges::replace(setting.key, '_', '-');
    const YAML::Node& value = entry.second;
    if (value.IsMap() && value.size() > 0 && depth < kMaxDepth) {
      add_settings(value, setting.key + ".", depth + 1, path, settings);
      continue;
    }
    if (value.IsScalar()) setting.values.push_back(value.Scalar());
    for (const auto& item : value) {
      if (!value.IsSequence() || !item.IsScalar()) {
        throw Error("{}:{}: {} is nested too deeply; give a value, or a list of them", path,
                    setting.line, quote(setting.key));
      }
      setting.values.push_back(item.Scalar());
    }
    if (std::ranges::count(settings, setting.key, &Setting::key) > 0) {
      throw Error("{}:{}: {} is set twice; keep one", path, setting.line, quote(setting.key));
    }
    if (settings.size() == kMaxSettings)
      throw Error("{}: it has too many settings; remove some", path);
    settings.push_back(std::move(setting));
  }
}

}  // namespace

std::vector<Setting> read_config_file(const std::string& path) {
  InputFile file(path);
  LineReader lines(file, path);
  const YAML::Node document =
      read_yaml(lines, {.remedy = "correct the YAML, and indent it with spaces"});
  if (!document.IsMap() && !document.IsNull()) {
    throw Error("{}: this is not a file of settings; write one `name: value` on each line", path);
  }
  std::vector<Setting> settings;
  add_settings(document, "", 1, path, settings);
  return settings;
}

}  // namespace graylink::cli
