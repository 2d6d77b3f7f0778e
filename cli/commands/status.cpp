#include <map>

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <yaml-cpp/yaml.h>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/output_file.hpp"
#include "cli/inputs/hub_job.hpp"
#include "cli/options/config_file.hpp"
#include "cli/options/service_options.hpp"
#include "cli/render/drivers_report.hpp"
#include "cli/render/report.hpp"
#include "cli/render/ticket.hpp"
#include "core/records/drift_record.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

using namespace std::chrono_literals;

// With the time to start and to exit, a prolog is over within two seconds.
constexpr auto kPrologTimeout = 1800ms;
constexpr size_t kMaxDetailed = 8;

void write_finding(const Json& finding, bool detailed, Page& page) {
  const uint64_t id = finding.value("id", uint64_t{0});
  const bool silenced = finding.contains("silenced");
  page.line((id == 0 ? "" : fmt::format("#{} ", id)) + finding.value("headline", ""),
            silenced ? Tone::warning : Tone::bad);
  if (!detailed) return;
  if (finding.contains("began") && finding.contains("ended")) {
    page.item("  - ", fmt::format("from {} to {}", local_time(finding.at("began")),
                                  local_time(finding.at("ended"))));
  } else if (finding.contains("began")) {
    page.item("  - ", "since " + local_time(finding.at("began")));
  }
  if (silenced) {
    const Json& silence = finding.at("silenced");
    const std::string reason = silence.value("reason", "");
    page.item("  - ", "silenced until " + local_time(silence.at("until")) +
                          (reason.empty() ? "" : ": " + reason));
  }
  for (const std::string sentence : finding.at("evidence")) page.item("  - ", sentence);
  for (const std::string step : finding.at("next_steps")) page.item("  > ", step);
  page.blank_line();
}

void write_status(const Json& verdict, Page& page) {
  const Json& summary = verdict.at("summary");
  const uint64_t links = summary.value("links", uint64_t{0});
  const uint64_t observed = links - summary.value("unobserved_links", uint64_t{0});
  const std::string host = verdict.value("host", "");
  if (verdict.at("status") == "healthy") {
    page.line(host.empty() ? "Healthy: no link that is observed shows loss or delay."
                           : fmt::format("Healthy: no finding concerns {} or its cables.", host),
              Tone::good);
  } else if (verdict.at("status") == "unknown") {
    page.line(fmt::format("Unknown: {}.", verdict.value("reason", "there is too little evidence")),
              Tone::warning);
  }
  for (const Json& group : verdict.value("groups", Json::array()))
    page.line(group.value("headline", ""), Tone::bad);
  size_t shown = 0;
  for (const Json& finding : verdict.at("findings")) {
    if (!finding.contains("group")) write_finding(finding, ++shown <= kMaxDetailed, page);
  }
  if (verdict.contains("groups")) page.line("Add --json for each finding of a group.");
  const Json suspects = verdict.value("suspects", Json::array());
  for (size_t i = 0; i < std::min(suspects.size(), kMaxDetailed); ++i)
    page.line(fmt::format("Suspect: {}.", suspects[i].value("reason", "")), Tone::warning);
  if (suspects.size() > kMaxDetailed) page.line("`graylink history` lists the other suspects.");
  for (const std::string note : verdict.at("notes")) page.item("", note);
  const uint64_t agents = summary.value("agents", uint64_t{0});
  page.line(
      fmt::format("At {}{}: {} of {} observed, {} of {} reporting.", local_time(verdict.at("t")),
                  verdict.contains("age_s")
                      ? fmt::format(", {:.0f} s ago", verdict.value("age_s", 0.0))
                      : "",
                  format_count(observed), count_of(links, "directed link"),
                  format_count(agents - summary.value("silent_agents", uint64_t{0})),
                  count_of(agents, "agent")),
      Tone::faint);
}

void write_job(const Json& verdict, Page& page) {
  const Json& is_network = verdict.at("is_network");
  const Tone known_tone = is_network == true ? Tone::bad : Tone::good;
  page.line(verdict.value("answer", ""), is_network.is_null() ? Tone::warning : known_tone);
  size_t shown = 0;
  for (const Json& finding : verdict.at("findings"))
    write_finding(finding, ++shown <= kMaxDetailed, page);
  for (const std::string note : verdict.at("notes")) page.item("", note);
  if (!verdict.at("unseen").empty()) page.heading("What could not be seen");
  for (const std::string gap : verdict.at("unseen")) page.item("  - ", gap);
  if (!verdict.contains("job")) return;
  const Json& job = verdict.at("job");
  const std::string when =
      job.contains("ended")
          ? fmt::format("From {} to {}", local_time(job.at("began")), local_time(job.at("ended")))
          : "At " + local_time(verdict.at("t"));
  page.line(
      fmt::format(
          "{}: {} on {}{}.", when, count_of(job.at("qps"), "QP"), list_some(job.at("hosts"), 6),
          job.contains("gbps") ? ", " + drift::format_gbps(job.at("gbps")) + " a rank" : ""),
      Tone::faint);
}

class Status final : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options{
        {"--json", "", "Print the verdict as JSON", &json_},
        {"--at", "TIME", "Ask about the past: 90m, 2025-03-01T14:30:00Z or Unix seconds", &at_},
        {"--host,--name", "HOST", "Ask about one host and its cables", &host_},
        {"--job", "ID", "Is it the network, for this Slurm job, pod or workflow?", &job_},
        {"--finding", "ID", "Print a ticket for this finding, open or past", &finding_},
        {"--html", "FILE", "With --finding, also write the ticket as a web page", &html_},
        {"--drivers", "", "Group failed RDMA calls by driver, firmware and kernel", &drivers_},
        {"--prolog", "", "Fail only for a confident fault in this host or its cables", &prolog_},
        {"--agent.config", "FILE", "Take the hub and the token from this agent's settings",
         &agent_config_},
    };
    hub_.add_to(options);
    return {.name = "status",
            .summary = "Print a hub's verdict",
            .options = std::move(options),
            .footer = std::string(kVerdictStatusHelp) + R"(
With --prolog it is 1 for such a fault, and 0 for all else, including a hub that is dead or takes
two seconds. The host is --host, else $SLURMD_NODENAME, else this one.

Examples:
  graylink status --hub http://hub.example.com:9477 --token-file read-token
  graylink status --at 2h --host gpu17
  graylink status --job 4211
  graylink status --finding 7 --html ticket.html
  graylink status --prolog)"};
  }

  int run() override {
    if (prolog_) return prolog();
    take_agents_settings();
    if (drivers_) return drivers();
    if (!finding_.empty()) return ticket();
    if (!html_.empty()) throw Error("--html writes a ticket; add --finding ID");
    std::string target = "/api/v1/verdict?";
    if (!at_.empty()) target += fmt::format("at={:.3f}&", parse_time_or_age(at_, "--at"));
    if (!host_.empty()) target += "host=" + service::url_escaped(host_) + "&";
    if (!job_.empty() && !(at_ + host_).empty())
      throw Error(
          "--job is about all of a job's hosts and all of its time; leave out --at and --host");
    target.pop_back();
    try {
      return print(job_.empty() ? Json::parse(hub_.ask("GET", target, "", kHubTimeout))
                                : ask_about_job(hub_, job_));
    } catch (const Json::exception&) {
      throw Error("the answer is not a verdict; check that --hub names a graylink hub");
    }
  }

 private:
  // A flag wins over the file.
  void take_agents_settings() {
    if (agent_config_.empty()) return;
    const std::map<std::string, std::string*> texts{
        {"hub", &hub_.url}, {"token-file", &hub_.token_file}, {"tls.ca-file", &hub_.authority}};
    for (const Setting& setting : read_config_file(agent_config_)) {
      if (setting.values.empty()) continue;
      const std::string& value = setting.values.front();
      const auto text = texts.find(setting.key);
      if (text != texts.end() && text->second->empty()) *text->second = value;
      if (bool is_on = false; setting.key == "tls.plain-token" &&
                              YAML::convert<bool>::decode(YAML::Node(value), is_on)) {
        hub_.plain_token = hub_.plain_token || is_on;
      }
    }
    if (hub_.url.empty()) throw Error("{} names no hub; set `hub:` there", agent_config_);
  }

  int print(const Json& verdict) const {
    const std::string status = verdict.at("status");
    Page page = Page::for_stdout();
    if (!json_) (job_.empty() ? write_status : write_job)(verdict, page);
    fmt::print("{}", json_ ? dump(verdict, 2) + "\n" : page.text());
    if (status == "healthy") return kExitOk;
    return status == "degraded" ? kExitFindings : kExitUnknown;
  }

  int drivers() const {
    if (!(at_ + host_ + job_ + finding_ + html_).empty())
      throw Error("--drivers is about the whole fleet now; give it only with --json");
    try {
      const Json report = Json::parse(hub_.ask("GET", "/api/v1/drivers", "", kHubTimeout));
      Page page = Page::for_stdout();
      write_drivers(report, page);
      fmt::print("{}", json_ ? dump(report, 2) + "\n" : page.text());
      const Json& failures = report.at("failures");
      return !failures.empty() && failures.front().contains("stands_out") ? kExitFindings : kExitOk;
    } catch (const Json::exception&) {
      throw Error("the answer is not about drivers; check that --hub names a graylink hub");
    }
  }

  int ticket() const {
    if (!(at_ + host_ + job_).empty())
      throw Error("--finding is about one finding; leave out --at, --host and --job");
    uint64_t id = 0;
    if (!absl::SimpleAtoi(absl::StripPrefix(finding_, "#"), &id))
      throw Error("--finding cannot be {}; give an id from `graylink history`", quote(finding_));
    std::optional<AtomicFile> file;
    if (!html_.empty()) file.emplace(html_);
    try {
      const Json ticket = Json::parse(
          hub_.ask("GET", fmt::format("/api/v1/history?finding={}", id), "", kHubTimeout));
      Page page = Page::for_stdout();
      write_ticket(ticket, page);
      if (file) {
        file->write(ticket_html(ticket));
        file->commit();
      }
      fmt::print("{}", json_ ? dump(ticket, 2) + "\n" : page.text());
      const Json& outcome = ticket.at("finding").at("outcome");
      if (outcome == "open") return kExitFindings;
      return outcome == "unmeasured" ? kExitUnknown : kExitOk;
    } catch (const Json::exception&) {
      throw Error("the answer is not a ticket; check that --hub names a graylink hub");
    }
  }

  // A failing prolog drains the node, so nothing that goes wrong here may fail it.
  int prolog() {
    Json answer = {{"condemned", false}};
    try {
      if (!at_.empty()) throw Error("--prolog is about the present; leave out --at");
      take_agents_settings();
      const std::string host =
          name_or_hostname(host_.empty() ? environment("SLURMD_NODENAME") : host_);
      const Json given = Json::parse(
          hub_.ask("GET", "/api/v1/prolog?host=" + service::url_escaped(host), "", kPrologTimeout));
      const std::string reason = given.value("reason", "");
      const bool condemned = given.at("condemned");
      answer = given;
      if (condemned && !json_) fmt::print("{}\n", printable(reason));
      if (!condemned && !reason.empty()) {
        log::warn("passing, as {}: {}", given.value("spared", "the hub spares this host"), reason);
      }
    } catch (const std::exception& error) {
      log::warn("passing without a verdict: {}", error.what());
    }
    if (json_) fmt::print("{}\n", dump(answer, 2));
    return answer.at("condemned") == true ? kExitFindings : kExitOk;
  }

  HubLinkOptions hub_;
  std::string agent_config_;
  std::string at_;
  std::string host_;
  std::string job_;
  std::string finding_;
  std::string html_;
  bool json_ = false;
  bool drivers_ = false;
  bool prolog_ = false;
};

}  // namespace

std::unique_ptr<Command> make_status() {
  return std::make_unique<Status>();
}

}  // namespace graylink::cli
