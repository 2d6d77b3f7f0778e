#include "postmortem/readers/pickle.hpp"

#include <algorithm>

#include "core/util/error.hpp"

namespace graylink::postmortem {

// The opcodes are those of Python's pickletools, protocols 2 to 5.
class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::string_view bytes)
      : pickle_(pickle), size_(bytes.size()), rest_(bytes) {}

  [[gnu::flatten]] uint32_t run() {
    size_t steps = 0;
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) {
      if (++steps > kMaxItems) refuse("it has more than 16 million values");
      if (!step_container(opcode) && !step_scalar(opcode))
        refuse("it holds more than plain data, and is never run");
    }
    return stack_.empty() ? 0 : stack_.back();
  }

 private:
  static constexpr size_t kMaxItems = size_t{1} << 24;

  [[noreturn, gnu::noinline]] void refuse(std::string_view problem) const {
    throw Error("at byte {} {}", size_ - rest_.size(), problem);
  }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse("it is cut off");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  uint64_t take_number(size_t width) {
    const std::string_view bytes = take(width);
    uint64_t value = 0;
    for (size_t i = 0; i < std::min<size_t>(width, 8); ++i)
      value |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
    return value;
  }

  void push_signed(size_t width) {
    const size_t spare = 64 - 8 * std::clamp<size_t>(width, 1, 8);
    push({.type = Type::number,
          .number = static_cast<int64_t>(take_number(width) << spare) >> spare});
  }

  void push(uint32_t node) { stack_.push_back(node); }

  void push(const Node& node) {
    push(static_cast<uint32_t>(pickle_.nodes_.size()));
    pickle_.nodes_.push_back(node);
  }

  // Moves the stack's top, from this height, into a container.
  void append(uint32_t container, size_t height) {
    Node& node = pickle_.nodes_[container];
    if (node.type != Type::list && node.type != Type::dict) refuse("it is damaged");
    std::vector<uint32_t>& items = pickle_.items_;
    const auto batch = static_cast<uint32_t>(pickle_.batches_.size());
    const auto begin = static_cast<uint32_t>(items.size());
    items.insert(items.end(), stack_.begin() + static_cast<ptrdiff_t>(height), stack_.end());
    pickle_.batches_.push_back({begin, static_cast<uint32_t>(items.size())});
    (node.last == 0 ? node.first : pickle_.batches_[node.last].next) = batch;
    node.last = batch;
    stack_.resize(height);
  }

  size_t below(size_t count) const {
    if (count > stack_.size()) refuse("it is damaged");
    return stack_.size() - count;
  }

  size_t take_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) refuse("it is damaged");
    const size_t height = marks_.back();
    marks_.pop_back();
    return height;
  }

  void extend(size_t height) {
    if (height == 0) refuse("it is damaged");
    append(stack_[height - 1], height);
  }

  void make_tuple(size_t height) {
    const auto tuple = static_cast<uint32_t>(pickle_.nodes_.size());
    pickle_.nodes_.push_back({.type = Type::list});
    append(tuple, height);
    push(tuple);
  }

  void remember(uint64_t slot) {
    if (slot >= std::min(size_, kMaxItems)) refuse("it is damaged");
    if (slot >= memo_.size()) memo_.resize(2 * slot + 1);
    memo_[slot] = stack_[below(1)];
    remembered_ = std::max(remembered_, slot + 1);
  }

  void recall(uint64_t slot) {
    if (slot >= remembered_) refuse("it is damaged");
    push(memo_[slot]);
  }

  bool step_container(char opcode) {
    switch (opcode) {
      case 'h':
        recall(take_number(1));
        break;
      case 'j':
        recall(take_number(4));
        break;
      case 'q':
        remember(take_number(1));
        break;
      case 'r':
        remember(take_number(4));
        break;
      case '\x94':
        remember(remembered_);
        break;
      case '(':
        marks_.push_back(static_cast<uint32_t>(stack_.size()));
        break;
      case '}':
        push({.type = Type::dict});
        break;
      case ']':
      case ')':
        push({.type = Type::list});
        break;
      case 'e':
      case 'u':
        extend(take_mark());
        break;
      case 'a':
        extend(below(1));
        break;
      case 's':
        extend(below(2));
        break;
      case 't':
        make_tuple(take_mark());
        break;
      case '\x85':
      case '\x86':
      case '\x87':
        make_tuple(below(static_cast<uint8_t>(opcode) - 0x84U));
        break;
      default:
        return false;
    }
    return true;
  }

  bool step_scalar(char opcode) {
    const auto push_text = [&](size_t width) {
      push({.type = Type::text, .text = take(take_number(width))});
    };
    const auto push_number = [&](uint64_t it) {
      push({.type = Type::number, .number = static_cast<int64_t>(it)});
    };
    switch (opcode) {
      case 'K':
        push_number(take_number(1));
        break;
      case 'M':
        push_number(take_number(2));
        break;
      case 'J':
        push_signed(4);
        break;
      case '\x8A':
        push_signed(take_number(1));
        break;
      case '\x88':
      case '\x89':
        push_number(opcode == '\x88' ? 1 : 0);
        break;
      case 'X':
      case 'B':
      case 'T':
        push_text(4);
        break;
      case '\x8C':
      case 'C':
      case 'U':
        push_text(1);
        break;
      case 'G':  // nothing that is read is a float
        take(8);
        [[fallthrough]];
      case 'N':
        push(0U);
        break;
      case '\x80':
        take(1);
        break;
      case '\x95':
        take(8);
        break;
      default:
        return false;
    }
    return true;
  }

  Pickle& pickle_;
  size_t size_;
  std::string_view rest_;
  std::vector<uint32_t> stack_;
  std::vector<uint32_t> marks_;
  std::vector<uint32_t> memo_;
  uint64_t remembered_ = 0;
};

Pickle::Pickle(std::string_view bytes) {
  nodes_.reserve(std::min<size_t>(bytes.size() / 8, 1 << 20));
  items_.reserve(std::min<size_t>(bytes.size() / 3, 1 << 20));
  root_ = Machine(*this, bytes).run();
}

bool Pickle::Value::is_dict() const {
  return pickle_->nodes_[id_].type == Type::dict;
}

std::string_view Pickle::Value::text() const {
  return pickle_->nodes_[id_].text;
}

int64_t Pickle::Value::number(int64_t otherwise) const {
  const Node& node = pickle_->nodes_[id_];
  return node.type == Type::number ? node.number : otherwise;
}

// The search is bounded, since one huge dictionary may stand for every entry of a list.
Pickle::Value Pickle::Value::operator[](std::string_view key) const {
  constexpr uint32_t kMaxKeys = 64;
  const std::vector<uint32_t>& items = pickle_->items_;
  uint32_t keys = 0;
  for (uint32_t id = is_dict() ? pickle_->nodes_[id_].first : 0; id != 0 && ++keys < kMaxKeys;
       id = pickle_->batches_[id].next) {
    const Batch& batch = pickle_->batches_[id];
    for (uint32_t i = batch.begin; i + 1 < std::min(batch.end, batch.begin + 2 * kMaxKeys);
         i += 2) {
      if (pickle_->nodes_[items[i]].text == key) return {*pickle_, items[i + 1]};
    }
  }
  return {*pickle_, 0};
}

std::vector<Pickle::Value> Pickle::Value::items() const {
  std::vector<Value> all;
  for (uint32_t id = pickle_->nodes_[id_].first; id != 0; id = pickle_->batches_[id].next) {
    for (uint32_t i = pickle_->batches_[id].begin; i < pickle_->batches_[id].end; ++i)
      all.emplace_back(*pickle_, pickle_->items_[i]);
  }
  return all;
}

Pickle::Value Pickle::Value::front() const {
  const Batch& batch = pickle_->batches_[pickle_->nodes_[id_].first];
  return {*pickle_, batch.begin < batch.end ? pickle_->items_[batch.begin] : 0};
}

}  // namespace graylink::postmortem
