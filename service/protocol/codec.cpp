#include "service/protocol/codec.hpp"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "core/util/error.hpp"

namespace graylink::service::codec {
namespace {

constexpr uint64_t kMaxArenaBytes = uint64_t{128} << 20;

// An item of two bytes may take hundreds once it is parsed, so a message's size does not bound its
// memory. This input ends early when the arena is full.
class BoundedInput : public google::protobuf::io::CopyingInputStream {
 public:
  BoundedInput(std::string_view bytes, const google::protobuf::Arena& arena)
      : rest_(bytes), arena_(arena) {}

  bool is_full() const { return arena_.SpaceAllocated() > kMaxArenaBytes; }

  int Read(void* buffer, int size) override {
    const size_t count = is_full() ? 0 : rest_.copy(static_cast<char*>(buffer), size);
    rest_.remove_prefix(count);
    return static_cast<int>(count);
  }

 private:
  std::string_view rest_;
  const google::protobuf::Arena& arena_;
};

}  // namespace

std::string serialize(uint8_t version, const google::protobuf::MessageLite& message) {
  std::string bytes(1, static_cast<char>(version));
  message.AppendToString(&bytes);
  return bytes;
}

void parse(uint8_t version, std::string_view bytes, std::string_view remedy,
           google::protobuf::MessageLite& message) {
  require(!bytes.empty(), "it is empty");
  const auto found = static_cast<uint8_t>(bytes.front());
  if (found != version) throw Error("the format is version {}, not {}; {}", found, version, remedy);
  BoundedInput input(bytes.substr(1), *message.GetArena());
  google::protobuf::io::CopyingInputStreamAdaptor stream(&input);
  const bool parsed = message.ParseFromZeroCopyStream(&stream);
  require(!input.is_full(), "its lists would take more than 128 MiB");
  require(parsed, "it is cut off, or is not protobuf");
}

void require(bool holds, std::string_view problem) {
  if (!holds) throw Error("the data is damaged or is not graylink's: {}", problem);
}

}  // namespace graylink::service::codec
