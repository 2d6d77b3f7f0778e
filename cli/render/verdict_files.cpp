#include "cli/render/verdict_files.hpp"

#include <chrono>

#include "cli/render/junit.hpp"
#include "cli/render/report.hpp"
#include "core/util/error.hpp"
#include "service/page/site.hpp"

namespace graylink::cli {

Option VerdictFiles::html_option() {
  return {html_.flag, "FILE", "Also write the verdict as a web page, in one file", &html_.path};
}

Option VerdictFiles::junit_option() {
  return {junit_.flag, "FILE", "Also write the verdict as JUnit XML", &junit_.path};
}

void VerdictFiles::open(std::initializer_list<std::span<const std::string>> other_files) {
  std::vector<std::string> taken;
  for (const std::span<const std::string> files : other_files)
    taken.insert(taken.end(), files.begin(), files.end());
  for (Output* output : {&html_, &junit_}) {
    if (output->path.empty()) continue;
    if (output->path == "-")
      throw Error("{} cannot share standard output with the verdict; name a file", output->flag);
    for (const std::string& other : taken) {
      if (output->path == other || is_same_file(output->path, other))
        throw Error("{} would overwrite {}; name a new file", output->flag, other);
    }
    output->file.emplace(taken.emplace_back(output->path));
  }
}

int VerdictFiles::publish(const Verdict& verdict, std::string_view source, bool as_json) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  try {
    if (html_.file) {
      html_.file->write(service::page_file(verdict, source, now.count()));
      html_.file->commit();
    }
    if (junit_.file) {
      junit_.file->write(junit_xml(verdict, source));
      junit_.file->commit();
    }
  } catch (const std::runtime_error&) {
    print_verdict(verdict, as_json);
    throw;
  }
  return print_verdict(verdict, as_json);
}

}  // namespace graylink::cli
