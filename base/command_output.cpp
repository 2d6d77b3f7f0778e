#include "base/command_output.hpp"

#include <array>
#include <csignal>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/poll.hpp"

namespace graylink {

std::optional<std::string> output_of(std::vector<std::string> command,
                                     std::chrono::milliseconds limit) {
  constexpr size_t kMaxOutputBytes = size_t{4} << 20;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);  // such as RDMA devices
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  std::vector<char*> variables;  // a token is no business of another program's
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("GRAYLINK_")) variables.push_back(*entry);
  }
  variables.push_back(nullptr);
  pid_t child = 0;
  const int code = posix_spawnp(&child, command.at(0).c_str(), &actions, nullptr, arguments.data(),
                                variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return std::nullopt;
  writing = Fd();

  std::string output;
  std::array<char, 4096> piece{};
  const auto deadline = std::chrono::steady_clock::now() + limit;
  bool ended = false;
  while (!ended && output.size() < kMaxOutputBytes && std::chrono::steady_clock::now() < deadline) {
    std::array fds{pollfd{.fd = reading.get(), .events = POLLIN}};
    poll_until(fds, deadline);
    if (fds[0].revents == 0) continue;
    const ssize_t count = read(reading.get(), piece.data(), piece.size());
    ended = count <= 0;
    if (!ended) output.append(piece.data(), count);
  }
  if (!ended) kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0 ? std::optional(output) : std::nullopt;
}

}  // namespace graylink
