#include "cli/render/junit.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "core/headline.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {

std::string as_markup(std::string_view text) {
  return absl::StrReplaceAll(printable(text), {{"&", "&amp;"},
                                               {"<", "&lt;"},
                                               {">", "&gt;"},
                                               {"\"", "&quot;"},
                                               {"\uFFFE", "?"},
                                               {"\uFFFF", "?"}});
}

std::string junit_xml(const Verdict& verdict, std::string_view source) {
  std::string cases;
  const auto add_case = [&](std::string_view name, const std::string& result) {
    cases += fmt::format("  <testcase classname=\"graylink\" name=\"{}\">{}</testcase>\n",
                         as_markup(name), result);
  };
  for (const Finding& finding : verdict.findings) {
    std::string details;
    for (const auto* lines : {&finding.evidence, &finding.next_steps}) {
      for (const std::string& line : *lines) details += as_markup(line) + '\n';
    }
    add_case(fmt::format("{}: {}", finding.suspect.label(), name_of(finding.symptom)),
             fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", name_of(finding.cause),
                         as_markup(headline_of(finding)), details));
  }
  const bool is_unknown = verdict.findings.empty() && verdict.status != Status::healthy;
  if (verdict.findings.empty()) {
    add_case("fabric", is_unknown ? fmt::format(R"(<error type="unknown" message="{}"/>)",
                                                as_markup(verdict.reason))
                                  : "");
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="{}" tests="{}" failures="{}" errors="{}">
{}</testsuite>
)",
                     as_markup(source), std::max<size_t>(verdict.findings.size(), 1),
                     verdict.findings.size(), is_unknown ? 1 : 0, cases);
}

}  // namespace graylink::cli
