#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace graylink::postmortem {

// The data in a Python pickle: numbers, text, and containers of them. A pickle that would import or
// call anything is refused, so nothing in it ever runs.
class Pickle {
 public:
  // It points into the pickle and its bytes. A value that is absent is an empty one.
  class Value {
   public:
    Value(const Pickle& pickle, uint32_t id) : pickle_(&pickle), id_(id) {}

    bool is_dict() const;
    std::string_view text() const;
    int64_t number(int64_t otherwise = 0) const;  // a bool too

    Value operator[](std::string_view key) const;
    // A dictionary's keys and values come in turn.
    std::vector<Value> items() const;
    Value front() const;

   private:
    const Pickle* pickle_;
    uint32_t id_;
  };

  // Throws Error with the byte at which it is not a pickle of plain data.
  explicit Pickle(std::string_view bytes);

  Value root() const { return {*this, root_}; }

 private:
  enum class Type : uint8_t { none, number, text, list, dict };

  struct Node {
    Type type = Type::none;
    uint32_t first = 0;  // of its batches
    uint32_t last = 0;
    int64_t number = 0;
    std::string_view text;
  };

  // The items that were added to a container at once.
  struct Batch {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t next = 0;
  };

  class Machine;

  std::vector<Node> nodes_{1};  // the first of each stands for none
  std::vector<Batch> batches_{1};
  std::vector<uint32_t> items_;
  uint32_t root_ = 0;
};

}  // namespace graylink::postmortem
