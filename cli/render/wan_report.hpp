#pragma once

#include <string>
#include <string_view>

// The ledger's answers, which are JSON, in the forms that the terminal shows.
namespace graylink::cli {

enum class WanFormat { table, json, csv };

std::string wan_report(std::string_view question, const std::string& answer, WanFormat format);

}  // namespace graylink::cli
