#include "counters/dump_formats.hpp"

#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::counters {

void DumpFormat::add(Dump dump, Source source, const Counts& counts) const {
  if (file_.dumps.size() >= kMaxSubnetPorts) {
    throw Error("{}:{}: there are more than {} dumps; split the file", lines_.name(),
                lines_.line_number(), format_count(kMaxSubnetPorts));
  }
  dump.titled = true;
  dump.reading.source = source;
  for (std::string* name : {&dump.host, &dump.device, &dump.interface, &dump.model})
    name->resize(std::min(name->size(), kMaxNameBytes / 2));
  std::vector<std::string> names;
  for (const auto& [name, value] : counts) {
    names.push_back(name.substr(0, kMaxNameBytes));
    dump.reading.values.emplace_back(value);
  }
  if (!names.empty()) dump.reading.layout = Layout::of(source, names);
  file_.dumps.push_back(std::move(dump));
}

}  // namespace graylink::counters
