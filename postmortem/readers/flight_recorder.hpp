#pragma once

#include <string>
#include <string_view>

#include "postmortem/readers/account.hpp"

// The dumps of PyTorch's Flight Recorder, one for each rank, as pickles or JSON.
namespace graylink::postmortem {

constexpr size_t kMaxDumpBytes = size_t{256} << 20;

bool looks_like_flight_record(std::string_view start);

// A dump does not say whose it is, so the rank is taken from the name of its file.
void read_flight_record(std::string_view bytes, const std::string& name, Account& account);

}  // namespace graylink::postmortem
