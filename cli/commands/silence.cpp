#include "cli/options/service_options.hpp"
#include "cli/render/hub_list.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kPath = "/api/v1/silences";

void write_silences(const Json& answer, Page& page) {
  const Json& silences = answer.at("silences");
  if (silences.empty()) {
    page.line("Nothing is silenced.");
    return;
  }
  std::vector<Row> rows(1);
  for (const char* title : {"Target", "Until", "Findings", "Reason"}) {
    rows[0].push_back({{title, Tone::strong}});
  }
  for (const Json& silence : silences) {
    rows.push_back({{{silence.value("target", "")}},
                    {{local_time(silence.at("until"))}},
                    {{format_count(silence.at("findings").size())}},
                    {{silence.value("reason", "")}}});
  }
  page.table(rows);
}

class Silence final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"TARGET", "", "A finding's id, a host, a NIC, a switch, SWITCH:PORT, or A,B for a cable",
         &targets_},
        {"--duration", "TIME", "For how long (default: 2h)", &duration_},
        {"--reason", "TEXT", "Why, for whoever sees the finding", &reason_},
        {"--remove", "", "End the silence", &remove_},
        {"--json", "", "Print the silences as JSON", &json_},
    };
    hub_.add_to(options);
    return {.name = "silence",
            .summary = "Keep findings from the webhook and from prologs during planned work",
            .options = std::move(options),
            .footer = R"(It prints the silences in force. Changing them takes the hub's own token.

Examples:
  graylink silence leaf3:swp7 --duration 30m --reason 'new optic'
  graylink silence leaf3:swp7 --remove)"};
  }

  int run() override {
    if (remove_ && targets_.empty())
      throw Error("--remove needs a target; name the silence to end");
    for (const std::string& target : targets_) {
      if (remove_) {
        hub_.ask("DELETE", fmt::format("{}?target={}", kPath, service::url_escaped(target)), "",
                 kHubTimeout);
      } else {
        const double seconds = std::chrono::duration<double>(duration_).count();
        hub_.ask("POST", kPath,
                 dump({{"target", target}, {"reason", reason_}, {"duration_s", seconds}}),
                 kHubTimeout);
      }
    }
    print_hub_list(hub_, "silences", write_silences, json_, kHubTimeout);
    return kExitOk;
  }

 private:
  HubLinkOptions hub_;
  std::vector<std::string> targets_;
  std::chrono::milliseconds duration_ = 2h;
  std::string reason_;
  bool remove_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_silence() {
  return std::make_unique<Silence>();
}

}  // namespace graylink::cli
