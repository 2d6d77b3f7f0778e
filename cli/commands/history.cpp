#include <fmt/format.h>

#include "base/log.hpp"
#include "cli/options/service_options.hpp"
#include "cli/render/history_report.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

class History final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"--since", "TIME", "From 7d ago, a date or Unix seconds (default: all that is kept)",
         &since_},
        {"--until", "TIME", "Up to this time (default: now)", &until_},
        {"--link", "A,B", "Only the cables between these two, with their modules", &link_},
        {"--at-risk", "", "Rank the cables to replace at the next maintenance", &at_risk_},
        {"--limit", "N", "The most rows (default: 5000, or 100 at risk)",
         Bounded{&limit_, 1, 5000}},
        {"--json", "", "Print JSON", &json_},
        {"--csv", "", "Print the incidents as CSV", &csv_},
        {"--cables", "", "With --csv, print the cables in their place", &cables_},
    };
    hub_.add_to(options);
    return {.name = "history",
            .summary = "List a hub's past findings, and the cables that had them",
            .options = std::move(options),
            .footer = R"(Examples:
  graylink history --since 7d
  graylink history --link leaf1,spine2
  graylink history --at-risk)"};
  }

  int run() override {
    if (json_ && csv_) throw Error("--json and --csv are two forms; choose one");
    if (at_risk_ && !(since_ + until_ + link_).empty())
      throw Error("--at-risk is about every cable now; leave out --since, --until and --link");
    std::string target = at_risk_ ? "/api/v1/risks?" : "/api/v1/history?";
    if (!since_.empty())
      target += fmt::format("since={:.3f}&", parse_time_or_age(since_, "--since"));
    if (!until_.empty())
      target += fmt::format("until={:.3f}&", parse_time_or_age(until_, "--until"));
    if (parse_link(link_)) target += fmt::format("link={}&", service::url_escaped(link_));
    if (limit_) target += fmt::format("limit={}&", *limit_);
    target.pop_back();
    try {
      fmt::print("{}", text_of(Json::parse(hub_.ask("GET", target, "", kHubTimeout))));
    } catch (const Json::exception&) {
      throw Error("the answer is not a history; check that --hub names a graylink hub");
    }
    return kExitOk;
  }

 private:
  std::string text_of(const Json& answer) const {
    if (!json_ && !csv_) {
      Page page = Page::for_stdout();
      (at_risk_ ? write_risks : write_history)(answer, page);
      return page.text();
    }
    for (const char* list : {"incidents", "cables"}) {
      const uint64_t total = answer.at("summary").value(list, uint64_t{0});
      if (!at_risk_ && total > answer.at(list).size()) {
        log::warn("these are {} of {} {}; ask for the rest with --until", answer[list].size(),
                  format_count(total), list);
      }
    }
    if (json_) return dump(answer, 2) + "\n";
    if (at_risk_) return risks_csv(answer);
    return cables_ ? cables_csv(answer) : incidents_csv(answer);
  }

  HubLinkOptions hub_;
  std::string since_;
  std::string until_;
  std::string link_;
  std::optional<int64_t> limit_;
  bool at_risk_ = false;
  bool json_ = false;
  bool csv_ = false;
  bool cables_ = false;
};

}  // namespace

std::unique_ptr<Command> make_history() {
  return std::make_unique<History>();
}

}  // namespace graylink::cli
