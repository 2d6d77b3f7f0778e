#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "verbs/load_connection.hpp"

// The messages of `check --load`, which follows the probes. Rank 0 first asks which NICs are idle.
// In each round it then has the ranks offer connections, connect them, and write. A step ends when
// all have answered.
namespace graylink::service {

enum class LoadStep { ask, offer, connect, write };

struct LoadOrder {
  struct End {
    uint64_t prober = 0;  // the key of its NIC
    bool writes = false;
    verbs::LoadConnection::Way way;
    verbs::LoadConnection::Offer remote;
  };

  uint32_t number = 0;
  LoadStep step = LoadStep::ask;
  std::vector<End> ends;
};

struct LoadAnswer {
  // What became of one NIC's end. In the first step, a problem is why it is not idle.
  struct End {
    uint64_t prober = 0;
    verbs::LoadConnection::Offer offer;
    double gbps = 0;
    std::string problem;
  };

  uint32_t number = 0;
  std::vector<End> ends;
};

std::string encode(const LoadOrder& order);
std::string encode(const LoadAnswer& answer);
LoadOrder decode_load_order(std::string_view bytes);
LoadAnswer decode_load_answer(std::string_view bytes);

}  // namespace graylink::service
