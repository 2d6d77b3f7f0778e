#pragma once

#include <string>

#include "core/report/verdict.hpp"

namespace graylink::cli {

// A verdict as JUnit XML: a failure for each finding, an error if it is unknown, and otherwise a
// pass.
std::string junit_xml(const Verdict& verdict, std::string_view source);

// Makes text safe within an element or a quoted attribute, of XML or HTML.
std::string as_markup(std::string_view text);

}  // namespace graylink::cli
