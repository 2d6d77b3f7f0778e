#pragma once

#include "service/http/http.hpp"
#include "service/wan/ledger.hpp"

namespace graylink::wan {

// The JSON that the terminal and the page both show. `question` is top, series, coverage, peers,
// budget or circuits, and docs/wan.md lists the parameters. Throws Error for a bad one.
std::string answer(Ledger& ledger, std::string_view question, const service::HttpFields& parameters,
                   double now);

}  // namespace graylink::wan
