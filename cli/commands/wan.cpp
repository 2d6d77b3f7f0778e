// The commands that ask the WAN's ledger, in a store or through a hub.
#include "cli/commands/wan_record.hpp"
#include "cli/options/service_options.hpp"
#include "cli/render/wan_report.hpp"
#include "core/util/error.hpp"
#include "service/wan/answers.hpp"
#include "service/wan/wan_service.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kRowsInTable = 20;

class WanQuestion final : public Command {
 public:
  WanQuestion(std::string question, std::string summary, std::string footer)
      : question_(std::move(question)), summary_(std::move(summary)), footer_(std::move(footer)) {}

  Usage usage() override {
    std::vector<Option> options{
        {"--db", "FILE|URL", "Read this store, and not a hub", &db_},
        {"--last", "TIME", "A range that ends now, or at --until (default: all time)", &last_},
        {"--since", "WHEN", "Unix seconds, or a time such as '2025-01-31 09:00'", &since_},
        {"--until", "WHEN", "Likewise (default: now)", &until_}};
    const auto add_for = [&](std::initializer_list<std::string_view> questions, Option option) {
      if (std::ranges::count(questions, question_) > 0) options.push_back(std::move(option));
    };
    add_for({"top"}, {"--by", "KEY,...",
                      "Any of user, program, workflow, pair, from_site, to_site, via (or source), "
                      "host, server, mount and file",
                      &by_});
    add_for({"top"}, {"--where", "KEY=VALUE", "Count only these; may be repeated", &filters_});
    add_for({"top"}, {"--circuit", "NAME", "Count only what crosses this circuit", &circuit_});
    add_for({"top"}, {"--from", "SITE", "In the direction that leaves this site", &from_});
    add_for({"top"}, {"--sort", "bytes|change", "Change is against the range before", &sort_});
    add_for({"top", "peers"}, {"--limit", "N", "Rows to show (default: 20 in a table, else all)",
                               Bounded{&limit_, 1, 1'000'000'000}});
    add_for({"peers"}, {"PROGRAM", "", "Its name, as `wan top` shows it", &program_, true});
    add_for({"top", "peers", "coverage", "budget"}, {"--json", "", "Print JSON", &json_});
    add_for({"top", "peers", "coverage", "budget"}, {"--csv", "", "Print CSV", &csv_});
    hub_.add_to(options);
    return {"wan " + question_, summary_, std::move(options), footer_};
  }

  int run() override {
    if (json_ && csv_) throw Error("--json and --csv are two forms; choose one");
    if (!db_.empty() && !hub_.url.empty())
      throw Error("--db and --hub are two ledgers; choose one");
    WanFormat format = json_ ? WanFormat::json : WanFormat::table;
    if (csv_) format = WanFormat::csv;
    if (format == WanFormat::table && !limit_) limit_ = kRowsInTable;
    fmt::print("{}", wan_report(question_, ask(), format));
    return kExitOk;
  }

 private:
  std::string ask() const {
    service::HttpFields parameters{{"since", since_}, {"until", until_},     {"by", by_},
                                   {"sort", sort_},   {"program", program_}, {"circuit", circuit_},
                                   {"from", from_}};
    if (last_ > 0s) parameters.emplace_back("last", fmt::format("{}e-3", last_.count()));
    if (limit_) parameters.emplace_back("limit", std::to_string(*limit_));
    for (const std::string& filter : filters_) parameters.emplace_back("where", filter);
    if (!db_.empty()) {
      wan::Ledger ledger({.place = db_, .authority = hub_.authority});
      return wan::answer(ledger, question_, parameters, wan::unix_now());
    }
    std::string target = fmt::format("{}{}?", wan::kRoutes, question_);
    for (const auto& [name, value] : parameters) {
      target += fmt::format("{}={}&", name, service::url_escaped(value));
    }
    return hub_.ask("GET", target, "", 5min);
  }

  std::string question_;
  std::string summary_;
  std::string footer_;

  std::string db_;
  HubLinkOptions hub_;
  std::chrono::milliseconds last_{};
  std::string since_;
  std::string until_;
  std::string by_;
  std::vector<std::string> filters_;
  std::string circuit_;
  std::string from_;
  std::string sort_;
  std::optional<int64_t> limit_;
  std::string program_;
  bool json_ = false;
  bool csv_ = false;
};

}  // namespace

std::vector<std::unique_ptr<Command>> make_wan_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(make_wan_record());
  const auto add = [&](const char* question, const char* summary, const char* footer) {
    commands.push_back(std::make_unique<WanQuestion>(question, summary, footer));
  };
  add("top", "Say whose bytes cross between sites", R"(Examples:
  graylink wan top --db wan.db
  graylink wan top --hub http://hub:9477 --last 1h --by user,workflow --sort change
  graylink wan top --db wan.db --where to_site=chicago --by file --csv)");
  add("coverage", "Set the attributed bytes against the switches' counters", R"(Example:
  graylink wan coverage --db wan.db --last 1h)");
  add("peers", "List what a program talks to, in its own site and in others", R"(Example:
  graylink wan peers --db wan.db --last 7d postgres)");
  add("budget", "Show the record of throttles and releases", R"(Example:
  graylink wan budget --hub http://hub:9477 --last 1d)");
  add("circuits", "Print how each circuit fared, as observations for `diagnose`", R"(Example:
  graylink wan circuits --db wan.db --last 5m | graylink diagnose -)");
  return commands;
}

}  // namespace graylink::cli
