#include "postmortem/readers/origin.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include "core/util/time_text.hpp"
#include "postmortem/readers/pattern.hpp"

namespace graylink::postmortem {
namespace {

constexpr size_t kLongestPrefix = 320;

// The first to give a field wins.
const auto& prefix_patterns() {
  static const std::array kPatterns{
      Pattern(R"({host}:(?P<pid>\d+):\d+ \[-?\d+\] (?:\S+:\d+ )?(?:\(\w+\) )?NCCL)"),
      Pattern(R"(\[(?P<host>[a-z][\w.-]*)~:(?P<pid>\d+)~:\d+(?::\d+)?\])"),  // UCX
      Pattern(R"((?:^|\s)(?P<host>[a-z][\w.-]*) kernel:)"),
      Pattern(R"(^(?P<host>[a-z][a-z-]*\d[a-z0-9.-]*): )"),  // pdsh
      Pattern(R"(\[rank{rank}\])"),
      Pattern(R"(\[\d+,{rank}\]<std)"),  // mpirun
      Pattern(R"(\[Rank {rank}\])"),
      Pattern(R"(\[~(?P<uptime>\d+\.\d\d\d\d\d\d)\])")};
  return kPatterns;
}

// What the prefix of pdsh or a part of a path may be in place of a host.
bool is_no_host(std::string_view word) {
  static const Pattern kOther(
      R"(^(?:mlx\d|(?:rank|slurm|job|run|step|task|test|try|dump|log|pair|group|eth|ib|rxe|port|day|t|v|np|n)-?\d+$|en[ops]\d|ibp\d|python|nccl|utf))");
  return static_cast<bool>(kOther.find(word));
}

void take_time(std::string_view prefix, Origin& origin) {
  static const Pattern kWithYear(
      R"((?P<date>20\d\d[-/]\d\d[-/]\d\d)[T_\s](?P<time>\d\d:\d\d:\d\d)(?:[.,](?P<part>\d+))?(?P<zone>Z|[+-]\d\d:?\d\d)?)");
  static const Pattern kByName(
      R"(\b(?P<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) (?P<day>\d\d?) (?P<time>\d\d:\d\d:\d\d)(?: (?P<year>20\d\d))?)");
  static const Pattern kOfGlog(
      R"(\b[EWIF](?P<month>\d\d?)(?P<day>\d\d) (?P<time>\d\d:\d\d:\d\d\.\d+))");
  static const Pattern kSinceEpoch(R"(\[(?P<it>[12]\d{9}\.\d+)\])");

  if (const Match it = kWithYear.find(prefix)) {
    std::string date = it.field("date");
    std::ranges::replace(date, '/', '-');
    origin.t = parse_time(
        fmt::format("{}T{}.{}0{}", date, it.field("time"), it.field("part"), it.field("zone")));
    return;
  }
  for (const auto& [pattern, month] : {std::pair{&kByName, "%b"}, {&kOfGlog, "%m"}}) {
    const Match it = pattern->find(prefix);
    if (!it) continue;
    const absl::TimeZone zone = absl::LocalTimeZone();
    const auto year = it.number<int64_t>("year");
    absl::Time time;
    if (absl::ParseTime(
            fmt::format("%Y {} %d %H:%M:%E*S", month),
            fmt::format("{} {} {} {}", year.value_or(absl::ToCivilYear(absl::Now(), zone).year()),
                        it.field("month"), it.field("day"), it.field("time")),
            zone, &time, nullptr)) {
      origin.t = absl::ToDoubleSeconds(time - absl::UnixEpoch());
      origin.has_year = year.has_value();
    }
    return;
  }
  origin.t = kSinceEpoch.find(prefix).number<double>("it");
}

}  // namespace

Origin origin_of(std::string_view line, Origin known) {
  const std::string_view prefix = line.substr(0, kLongestPrefix);
  bool has_host = false;
  for (const Pattern& pattern : prefix_patterns()) {
    const Match match = pattern.find(prefix);
    if (!match) continue;
    const std::string host = match.field("host");
    const auto pid = match.number<uint32_t>("pid");
    if (!has_host && !host.empty() && (pid || !is_no_host(host))) {
      known.host = host;
      known.pid = pid.value_or(0);
      has_host = true;
    }
    if (!known.rank) known.rank = match.number<uint32_t>("rank");
    if (!known.uptime_s) known.uptime_s = match.number<double>("uptime");
  }
  if (known.rank >= Account::kMaxRanks) known.rank.reset();
  if (!known.t) take_time(prefix, known);
  return known;
}

std::string host_in_path(std::string_view path) {
  static const Pattern kHost(
      R"(^(?:(?:dmesg|kern|kernel|messages|journal|syslog|ibstat|mlxlink|ethtool|nccl)-)*(?P<it>[a-z][a-z-]*\d[a-z0-9-]*?)(?:-(?:dmesg|kern|kernel|messages|journal|syslog|ibstat|mlxlink|ethtool|nccl))*$)");
  const std::vector<std::string> words = absl::StrSplit(std::string(path), absl::ByAnyChar("/_. "));
  for (const std::string& word : std::views::reverse(words)) {
    if (std::string host = kHost(word); !host.empty() && !is_no_host(host)) return host;
  }
  return "";
}

void settle_years(Account& account) {
  const absl::TimeZone zone = absl::LocalTimeZone();
  const auto time_of = [](const Event& it) {
    return absl::UnixEpoch() + absl::Seconds(it.origin.t.value_or(0));
  };
  const auto dated = std::ranges::find_if(
      account.events, [](const Event& it) { return it.origin.t && it.origin.has_year; });
  // With no other clue, it is within the last year.
  const absl::Time near =
      dated != account.events.end() ? time_of(*dated) : absl::Now() - absl::Hours(181 * 24);
  for (Event& event : account.events) {
    if (!event.origin.t || event.origin.has_year) continue;
    const absl::TimeZone::CivilInfo given = zone.At(time_of(event));
    const auto in_year = [&](int64_t offset) {
      const absl::CivilSecond& at = given.cs;
      return absl::FromCivil(
                 absl::CivilSecond(absl::ToCivilYear(near, zone).year() + offset, at.month(),
                                   at.day(), at.hour(), at.minute(), at.second()),
                 zone) +
             given.subsecond;
    };
    const absl::Time best =
        std::ranges::min({in_year(-1), in_year(0), in_year(1)}, {},
                         [&](absl::Time it) { return absl::AbsDuration(it - near); });
    event.origin.t = absl::ToDoubleSeconds(best - absl::UnixEpoch());
  }
}

}  // namespace graylink::postmortem
