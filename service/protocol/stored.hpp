#pragma once

#include "service/protocol/codec.hpp"
#include "service/protocol/stored.pb.h"

// The versions of the values that stored.proto describes.
namespace graylink::service {

constexpr uint8_t kStoredVersion = 2;

// Each reads a value of version 1, which was not protobuf, from after its version byte.
void migrate(std::string_view bytes, pb::SavedHub& hub);
void migrate(std::string_view bytes, pb::Silences& silences);
void migrate(std::string_view bytes, pb::Cables& cables);
void migrate(std::string_view bytes, pb::WanLayout& layout);

// Reads a value of any version so far. `remedy` is for a later one.
template <class Message>
void parse_stored(std::string_view bytes, std::string_view remedy, codec::Owned<Message>& message) {
  if constexpr (requires { migrate(bytes, *message); }) {
    if (bytes.starts_with('\1')) return migrate(bytes.substr(1), *message);
  }
  codec::parse(kStoredVersion, bytes, remedy, *message);
}

}  // namespace graylink::service
