#include "cli/render/html_file.hpp"

#include <chrono>

#include <sys/stat.h>

#include "cli/render/report.hpp"
#include "core/util/error.hpp"
#include "service/page/site.hpp"

namespace graylink::cli {
namespace {

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return a == b || (stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 &&
                    first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

}  // namespace

Option HtmlFile::option() {
  return {"--html", "FILE", "Also write the verdict as a web page, in one file", &path_};
}

void HtmlFile::open(std::initializer_list<std::span<const std::string>> other_files) {
  if (path_.empty()) return;
  if (path_ == "-")
    throw Error("--html cannot share standard output with the verdict; name a file");
  for (const std::span<const std::string> files : other_files) {
    for (const std::string& other : files) {
      if (is_same_file(path_, other))
        throw Error("--html would overwrite {}; name a new file", other);
    }
  }
  file_.emplace(path_);
}

int HtmlFile::publish(const Verdict& verdict, std::string_view source, bool as_json) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  try {
    if (file_) {
      file_->write(service::page_file(verdict, source, now.count()));
      file_->commit();
    }
  } catch (const std::runtime_error&) {
    print_verdict(verdict, as_json);
    throw;
  }
  return print_verdict(verdict, as_json);
}

}  // namespace graylink::cli
