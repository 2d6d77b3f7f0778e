#include "service/wan/throttle.hpp"

#include <absl/strings/ascii.h>

#include "base/child.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "service/http/http.hpp"
#include "wan/budget.hpp"

namespace graylink::wan {
namespace {

constexpr std::chrono::seconds kTimeLimit{30};

void run_command(const Json& action, const std::vector<std::string>& command) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : action.items()) {
    variables.push_back(fmt::format("GRAYLINK_WAN_{}={}", absl::AsciiStrToUpper(name),
                                    value.is_string() ? value.get<std::string>() : dump(value)));
    if (variables.back().find('\0') != std::string::npos) throw Error("the {} has a NUL", name);
  }
  const std::optional<int> status = Child(command, variables).wait({}, kTimeLimit);
  if (!status) throw Error("{} took over {} s", command[0], kTimeLimit.count());
  if (*status != 0) throw Error("{} exited with {}", command[0], *status);
}

void call_webhook(const Json& action, const std::string& webhook, const std::string& authority) {
  const service::Url url = service::parse_url(webhook, "the budget's webhook");
  service::HttpClient client(url, {.tls = {.authority = authority}, .timeout = kTimeLimit});
  const unsigned status =
      client.post(url.target(), dump(action), {{"Content-Type", "application/json"}}).status;
  if (status / 100 != 2) throw Error("{} answered {}", url.origin(), status);
}

}  // namespace

std::string carry_out(const Action& action, const BudgetRules& rules,
                      const std::string& authority) {
  Json json;
  Action::each(action, [&](const char* name, const auto& value) { json[name] = value; });
  json.erase("outcome");
  try {
    if (!rules.command.empty()) run_command(json, rules.command);
    if (!rules.webhook.empty()) call_webhook(json, rules.webhook, authority);
  } catch (const std::runtime_error& error) {
    return fmt::format("failed: {}", error.what());
  }
  return std::string(kDone);
}

}  // namespace graylink::wan
