#include "service/http/daemon.hpp"

#include <array>
#include <csignal>
#include <cstddef>

#include <sys/socket.h>
#include <sys/un.h>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "core/util/text.hpp"

namespace graylink::service {

std::string host_name() {
  std::array<char, kMaxNameBytes + 1> name{};
  return gethostname(name.data(), kMaxNameBytes) == 0 && name[0] != '\0' ? name.data()
                                                                         : "localhost";
}

std::string in_state_directory(std::string_view name) {
  const std::string folders = environment("STATE_DIRECTORY");
  return folders.empty() ? "" : fmt::format("{}/{}", folders.substr(0, folders.find(':')), name);
}

void notify_systemd(std::string_view state) {
  const std::string path = environment("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof(address.sun_path)) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  const Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
  if (!fd || sendto(fd.get(), state.data(), state.size(), MSG_DONTWAIT,
                    reinterpret_cast<const sockaddr*>(&address), length) < 0) {
    log::warn("cannot reach systemd at {}; check NOTIFY_SOCKET", path);
  }
}

void ignore_write_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

bool is_health_check(const HttpRequest& request) {
  return request.method == "GET" && (request.path == "/-/healthy" || request.path == "/-/ready");
}

HttpResponse health_answer(const HttpRequest& request, bool ready) {
  if (request.path == "/-/healthy") return {200, "graylink is healthy.\n"};
  return ready ? HttpResponse{200, "graylink is ready.\n"} : HttpResponse{503, "Not ready.\n"};
}

bool is_local(const HttpRequest& request) {
  return request.peer.starts_with("127.") || request.peer == "::1";
}

}  // namespace graylink::service
