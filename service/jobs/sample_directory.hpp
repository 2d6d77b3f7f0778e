#pragma once

#include <string>

#include "base/fd.hpp"

namespace graylink::service {

// The agent's directory for samples. Anyone may add a file, and only the agent may list them or
// remove another's.
class SampleDirectory {
 public:
  // If another user has taken this path, their entry is moved aside, which takes root, or else the
  // directory gets a suffix that samplers also look for.
  explicit SampleDirectory(const std::string& wanted);
  SampleDirectory(const SampleDirectory&) = delete;
  SampleDirectory& operator=(const SampleDirectory&) = delete;
  ~SampleDirectory();

  const std::string& path() const { return path_; }

  // Makes the directory again if someone has cleaned it away, and tells samplers to use it. Throws
  // if it has become another's.
  void announce();

 private:
  std::string path_;
  Fd directory_;
  Fd beacon_;
};

// Whether an agent on this host takes samples, even if its directory is out of this process's
// sight.
bool is_agent_on_host();

}  // namespace graylink::service
