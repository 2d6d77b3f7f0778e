#pragma once

#include <string>

#include "base/fd.hpp"

namespace graylink::cli {

// A launcher gives all of its ranks one command line, and so one name to write to. The rank that
// claims it first keeps it, and the others put their rank before its extension.
class RankFile {
 public:
  // With `always_numbered`, no rank of several keeps the plain name.
  explicit RankFile(const std::string& wanted, bool always_numbered = false);

  const std::string& path() const { return path_; }

 private:
  bool claim(const std::string& path, const std::string& launch, const std::string& rank);

  std::string path_;
  Fd lock_;
};

}  // namespace graylink::cli
