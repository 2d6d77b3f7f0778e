#include "cli/render/hub_list.hpp"

#include "core/util/error.hpp"

namespace graylink::cli {

void print_hub_list(const HubLinkOptions& hub, std::string_view name,
                    void (*write)(const Json& answer, Page& page), bool as_json,
                    std::chrono::milliseconds timeout) {
  try {
    const Json answer = Json::parse(hub.ask("GET", fmt::format("/api/v1/{}", name), "", timeout));
    Page page = Page::for_stdout();
    write(answer, page);
    fmt::print("{}", as_json ? dump(answer, 2) + "\n" : page.text());
  } catch (const Json::exception&) {
    throw Error("the answer is not a list of {}; check that --hub names a graylink hub", name);
  }
}

}  // namespace graylink::cli
