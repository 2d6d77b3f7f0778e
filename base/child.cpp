#include "base/child.hpp"

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os_error.hpp"

namespace graylink {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

Child::Child(std::vector<std::string> command, std::vector<std::string> variables) {
  const std::vector<std::string> given = variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view own = *entry;
    const auto replaces = [&](auto& it) {
      return it.starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::ranges::none_of(given, replaces)) variables.emplace_back(own);
  }
  // The child must not inherit our signal mask or ignored signals.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int code = posix_spawnp(&pid_, command.at(0).c_str(), nullptr, &attributes,
                                pointers_to(command).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  if (code != 0) throw OsError(code, "run " + command[0], "check its name and its permissions");
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<int> Child::wait(const std::stop_token& stop, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  int status = 0;
  for (bool told = false; waitpid(pid_, &status, WNOHANG) == 0;) {
    if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
    if (stop.stop_requested() && !std::exchange(told, true)) kill(pid_, SIGTERM);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  pid_ = 0;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace graylink
