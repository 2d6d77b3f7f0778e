#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "verbs/tracer/bpf/shared.h"

namespace graylink::tracer {

// A call's arguments, under the names that libibverbs and librdmacm give them.
class Arguments {
 public:
  explicit Arguments(const Failure& failure);

  std::optional<uint64_t> operator[](std::string_view name) const;

  // "cqe=16 comp_vector=0"
  std::string text() const;

 private:
  struct Argument {
    std::string_view name;
    uint64_t value = 0;
    std::string text;
  };

  using Format = std::string (*)(uint64_t);

  void add(std::string_view name, uint64_t value, Format format = nullptr);
  void add_capacities(const auto& request);
  void add_path(const auto& route, uint32_t dlid, uint32_t is_global, uint32_t port);
  void add_modify_qp(const RawArguments& raw);
  void add_command(uint32_t verb, const RawArguments& raw);
  void add_cm_command(uint32_t verb, const RawArguments& raw);
  void add_method(uint32_t verb, const RawArguments& raw);

  std::vector<Argument> all_;
};

}  // namespace graylink::tracer
