#include "xdp/pcapng.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

namespace graylink::xdp {
namespace {

constexpr uint32_t kMaxBlockBytes = 16 << 20;
constexpr size_t kMaxInterfaces = 65'536;

enum BlockType : uint32_t {
  kInterfaceBlock = 1,
  kOldPacketBlock = 2,
  kSimplePacketBlock = 3,
  kEnhancedPacketBlock = 6,
  kSectionBlock = 0x0a0d0d0a,
};

struct Interface {
  uint32_t link_type = 0;
  uint32_t snap_length = 0;
  uint64_t ticks_per_second = 1'000'000;
  uint64_t offset_seconds = 0;

  int64_t time_ns(uint64_t ticks) const {
    const int64_t seconds = static_cast<uint32_t>(ticks / ticks_per_second + offset_seconds);
    const double tick_ns = 1e9 / static_cast<double>(ticks_per_second);
    return seconds * 1'000'000'000 +
           static_cast<int64_t>(static_cast<double>(ticks % ticks_per_second) * tick_ns);
  }
};

class Reader {
 public:
  Reader(std::streambuf& input, const std::string& name, FrameVisitor visit)
      : input_(input), name_(name), visit_(visit) {}

  Ending read() {
    while (input_.sgetc() != std::streambuf::traits_type::eof()) {
      if (!read_block()) return Ending::cut_off;
      switch (field<uint32_t>(0)) {
        case kSectionBlock:
          interfaces_.clear();
          break;
        case kInterfaceBlock:
          add_interface();
          break;
        case kEnhancedPacketBlock:
          visit_timed_packet(field<uint32_t>(8));
          break;
        case kOldPacketBlock:
          visit_timed_packet(field<uint16_t>(8));
          break;
        case kSimplePacketBlock:
          visit_simple_packet();
          break;
        default:  // statistics, names, secrets and the like
          break;
      }
    }
    return Ending::whole;
  }

 private:
  void require(bool condition, std::string_view otherwise) const {
    if (!condition) throw damaged_packet(name_, packets_ + 1, otherwise);
  }

  // Reads on until the block has `size` bytes.
  bool fill(size_t size) {
    if (block_.size() < size) block_.resize(size);
    const auto wanted = static_cast<std::streamsize>(size - size_);
    const bool got_all =
        input_.sgetn(reinterpret_cast<char*>(block_.data() + size_), wanted) == wanted;
    size_ = size;
    return got_all;
  }

  template <class T>
  T field(size_t offset) const {
    require(offset + sizeof(T) <= size_, "its block is too short");
    std::array<uint8_t, sizeof(T)> bytes{};
    std::memcpy(bytes.data(), &block_[offset], sizeof(T));
    if (swapped_) std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
  }

  // Leaves the next block in `block_`, without the length that ends it.
  bool read_block() {
    constexpr uint32_t kByteOrderMagic = 0x1a2b3c4d;
    constexpr uint32_t kMinBlockBytes = 12;
    size_ = 0;
    if (!fill(kMinBlockBytes)) return false;
    if (field<uint32_t>(0) == kSectionBlock && field<uint32_t>(8) != kByteOrderMagic) {
      swapped_ = !swapped_;
      require(field<uint32_t>(8) == kByteOrderMagic, "its section has no byte order");
    }
    const auto length = field<uint32_t>(4);
    require(length >= kMinBlockBytes && length % 4 == 0, "its block has an impossible length");
    require(length <= kMaxBlockBytes, "its block is longer than 16 MiB");
    if (!fill(length)) return false;
    require(field<uint32_t>(length - 4) == length, "the two lengths of its block differ");
    size_ -= 4;
    return true;
  }

  uint64_t ticks_per_second(uint8_t resolution) const {
    const bool is_binary = resolution & 0x80;
    const int exponent = resolution & 0x7f;
    require(exponent <= (is_binary ? 63 : 19), "its interface has an impossible time unit");
    uint64_t ticks = 1;
    for (int i = 0; i < exponent; ++i) ticks *= is_binary ? 2 : 10;
    return ticks;
  }

  void add_interface() {
    enum Option : uint16_t { kEnd = 0, kTimeResolution = 9, kTimeOffset = 14 };
    require(interfaces_.size() < kMaxInterfaces, "there are more than 65,536 interfaces");
    Interface interface{.link_type = field<uint16_t>(8), .snap_length = field<uint32_t>(12)};
    for (size_t at = 16; at + 4 <= size_; at += 4 + (field<uint16_t>(at + 2) + 3U) / 4 * 4) {
      const auto option = field<uint16_t>(at);
      if (option == kEnd) break;
      if (option == kTimeOffset) interface.offset_seconds = field<uint64_t>(at + 4);
      if (option == kTimeResolution) {
        interface.ticks_per_second = ticks_per_second(field<uint8_t>(at + 4));
      }
    }
    interfaces_.push_back(interface);
  }

  const Interface& interface(size_t index) const {
    require(index < interfaces_.size(), "its interface is not described");
    return interfaces_[index];
  }

  void visit_packet(const Interface& source, size_t offset, uint32_t captured, uint32_t length) {
    require(offset + captured <= size_, "it is longer than its block");
    ++packets_;
    visit_({.bytes = {&block_[offset], captured},
            .length = std::max(length, captured),
            .link_type = source.link_type,
            .time_ns = time_ns_});
  }

  void visit_timed_packet(size_t index) {
    const Interface& source = interface(index);
    time_ns_ = source.time_ns(uint64_t{field<uint32_t>(12)} << 32 | field<uint32_t>(16));
    visit_packet(source, 28, field<uint32_t>(20), field<uint32_t>(24));
  }

  // It has no time, so it takes that of the packet before it.
  void visit_simple_packet() {
    const Interface& source = interface(0);
    const auto length = field<uint32_t>(8);
    const uint32_t captured =
        source.snap_length == 0 ? length : std::min(length, source.snap_length);
    visit_packet(source, 12, captured, length);
  }

  std::streambuf& input_;
  const std::string& name_;
  FrameVisitor visit_;
  std::vector<uint8_t> block_;
  size_t size_ = 0;
  bool swapped_ = false;
  std::vector<Interface> interfaces_;
  uint64_t packets_ = 0;
  int64_t time_ns_ = 0;
};

}  // namespace

Ending read_pcapng(std::streambuf& input, const std::string& name, FrameVisitor visit) {
  return Reader(input, name, visit).read();
}

}  // namespace graylink::xdp
