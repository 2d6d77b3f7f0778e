#pragma once

#include <string>

#include "base/fd.hpp"

namespace graylink::cli {

// A launcher gives every rank the same command line, and so the same output name. The first rank to
// claim the name keeps it, and the others insert their rank before the extension.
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
