#include <fmt/format.h>

#include "cli/options/service_options.hpp"
#include "cli/render/hub_list.hpp"
#include "cli/render/terminal.hpp"
#include "core/util/json_writer.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kDrainsPath = "/api/v1/drains";

void write_drains(const Json& drains, Page& page) {
  if (drains.empty()) {
    page.line("No host holds a place.");
    return;
  }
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

class Drains final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"--free", "HOST", "Give up this host's place; may be repeated", &freed_},
        {"--json", "", "Print the places as JSON", &json_},
    };
    hub_.add_to(options);
    return {.name = "drains",
            .summary = "List the hosts that count against the cap on failing prologs, or free one",
            .options = std::move(options),
            .footer = R"(Freeing a place takes the hub's own token, and does not resume the node.
Examples:
  graylink drains
  graylink drains --free gpu17 && scontrol update NodeName=gpu17 State=RESUME)"};
  }

  int run() override {
    for (const std::string& host : freed_) {
      hub_.ask("DELETE", fmt::format("{}?host={}", kDrainsPath, service::url_escaped(host)), "",
               kHubTimeout);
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
