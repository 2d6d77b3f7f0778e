#pragma once

#include <string>
#include <vector>

#include "core/monitor.hpp"
#include "service/hub/drains.hpp"
#include "service/hub/finding_log.hpp"
#include "service/hub/fleet.hpp"
#include "service/hub/silences.hpp"
#include "service/store/store.hpp"

// What a hub needs to go on where the last one stopped. Each part is one value in Store::state().
namespace graylink::service {

struct SavedHub {
  Stamp at;
  FindingLog::State findings;
  std::vector<KnownAgent> agents;
  std::vector<std::string> unsent;  // for the webhook
};

void save(const SavedHub& hub, Changes& changes);
void save(const Drains::State& drains, Changes& changes);
void save(const std::vector<Silence>& silences, Changes& changes);
void save(const std::vector<CableHistory>& cables, Changes& changes);

struct Saved {
  SavedHub hub;
  Drains::State drains;
  std::vector<Silence> silences;
  std::vector<CableHistory> cables;

  double uptime = 0;           // to go on from
  std::vector<Batch> lasting;  // those that are no longer current, for what lasts of them
  std::vector<Batch> current;

  static Saved load(Store& store);
};

}  // namespace graylink::service
