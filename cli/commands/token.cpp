#include <algorithm>

#include <absl/strings/ascii.h>

#include "cli/options/command.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/http/access.hpp"

namespace graylink::cli {
namespace {

class Token final : public Command {
 public:
  Usage usage() override {
    return {.name = "token",
            .summary = "Print a token with which one host can report as itself, and do no more",
            .options = {{"HOST", "", "The name that its agent reports under", &host_, true},
                        {"--token-file", "FILE", "The hub's own token (default: $GRAYLINK_TOKEN)",
                         &token_file_}},
            .footer = R"(The hub needs no list of them, and no restart.
Example:
  graylink token --token-file /etc/graylink/token gpu17 >gpu17.token)"};
  }

  int run() override {
    if (host_.empty() || host_.size() > kMaxNameBytes ||
        !std::ranges::all_of(host_, absl::ascii_isgraph)) {
      throw Error("{} cannot be a host's name; give its hostname", quote(host_));
    }
    const std::string token = service::read_token(token_file_);
    if (token.empty() || !service::host_named_by(token).empty()) {
      throw Error("this needs the hub's own token; name its file with --token-file");
    }
    fmt::print("{}\n", service::host_token(token, host_));
    return kExitOk;
  }

 private:
  std::string host_;
  std::string token_file_;
};

}  // namespace

std::unique_ptr<Command> make_token() {
  return std::make_unique<Token>();
}

}  // namespace graylink::cli
