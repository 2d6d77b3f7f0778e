#pragma once

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "service/protocol/stored.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// Gives `take` one value of the store's state, if it is there. One that cannot be read is no reason
// to stay down.
template <class Message>
void load_state(Store& store, const std::string& name, const auto& take) {
  const std::optional<std::string> bytes = store.state(name);
  if (!bytes) return;
  try {
    codec::Owned<Message> message;
    parse_stored(*bytes, "a later release wrote it", message);
    take(*message);
  } catch (const Error& error) {
    log::warn("going on without the saved state of the {}: {}", name, error.what());
  }
}

}  // namespace graylink::service
