#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <sys/types.h>

namespace graylink {

// A program that this one has started, without a shell. It is killed if it outlives its owner.
class Child {
 public:
  // `variables` are NAME=VALUE, and are added to our own. Throws OsError.
  explicit Child(std::vector<std::string> command, std::vector<std::string> variables = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Returns its exit status as a shell would, or nothing on timeout. A stop request sends it
  // SIGTERM.
  std::optional<int> wait(const std::stop_token& stop,
                          std::chrono::seconds limit = std::chrono::years(100));

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
};

}  // namespace graylink
