#include <fmt/format.h>

#include "cli/options/service_options.hpp"
#include "cli/render/history_report.hpp"
#include "cli/render/hub_list.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kDrainsPath = "/api/v1/drains";

void write_places(const Json& drains, Page& page) {
  if (drains.empty()) return;
  std::vector<Row> rows(1);
  for (const char* title : {"Host", "Held until", "Reason"}) {
    rows[0].push_back({{title, Tone::strong}});
  }
  for (const Json& drain : drains) {
    rows.push_back({{{drain.value("host", "")}},
                    {{local_time(drain.at("until"))}},
                    {{drain.value("reason", "")}}});
  }
  page.table(rows);
}

void write_drains(const Json& answer, Page& page) {
  if (answer.at("drains").empty() && answer.at("drained").empty())
    page.line("Nothing is drained through this hub.");
  write_places(answer.at("drains"), page);
  if (!answer.at("drained").empty()) page.heading("Drained by the hub");
  for (const Json& drain : answer.at("drained")) {
    page.item("  - ", fmt::format("{} ({}), since {}: {}", drain.value("subject", ""),
                                  drain.value("target", ""), local_time(drain.at("since")),
                                  drain.value("reason", "")));
  }
  write_actions(answer.at("actions"), page);
}

class Drains final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"--free", "HOST|A,B", "Give up this host's place, and resume what the hub drained",
         &freed_},
        {"--json", "", "Print JSON", &json_},
    };
    hub_.add_to(options);
    return {
        .name = "drains",
        .summary = "List what is drained and what the hub would drain, or free a host or a cable",
        .options = std::move(options),
        .footer =
            R"(Freeing takes the hub's own token. It resumes no node that a prolog or a person drained.
Examples:
  graylink drains
  graylink drains --free gpu17 && scontrol update NodeName=gpu17 State=RESUME
  graylink drains --free leaf1,spine2)"};
  }

  int run() override {
    for (const std::string& name : freed_) {
      hub_.ask("DELETE",
               fmt::format("{}?{}={}", kDrainsPath, LinkName::parse(name) ? "link" : "host",
                           service::url_escaped(name)),
               "", kHubTimeout);
    }
    print_hub_list(hub_, "drains", write_drains, json_, kHubTimeout);
    return kExitOk;
  }

 private:
  HubLinkOptions hub_;
  std::vector<std::string> freed_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_drains() {
  return std::make_unique<Drains>();
}

}  // namespace graylink::cli
