#pragma once

#include <string>
#include <string_view>

#include "service/http/http.hpp"

// What the agent and the hub do alike as services.
namespace graylink::service {

std::string host_name();

// A file in the folder that systemd's StateDirectory= gives, or empty if there is none.
std::string in_state_directory(std::string_view name);

// Does nothing unless systemd asked to be told.
void notify_systemd(std::string_view state);

// Makes a full file and a closed pipe errors, which they can survive, and not signals.
void ignore_write_signals();

// /-/healthy and /-/ready, which need no token.
bool is_health_check(const HttpRequest& request);
HttpResponse health_answer(const HttpRequest& request, bool ready);

// Whether the client is on this host.
bool is_local(const HttpRequest& request);

}  // namespace graylink::service
