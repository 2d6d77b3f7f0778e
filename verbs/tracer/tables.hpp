#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "verbs/tracer/bpf/shared.h"

namespace graylink::tracer {

// An open device, and the application's view of the objects in it.
struct AppView {
  Context context{};
  std::map<uint32_t, Object> objects;  // by handle
};

using AppViews = std::map<uint32_t, AppView>;  // by the context's serial number

struct ThreadState {
  uint32_t pid = 0;
  uint32_t tid = 0;
  Call call{};               // the one that it is in; began_ns is 0 if there is none
  std::vector<Call> recent;  // in no order
};

// Reads the tracer's maps, which belong to the Hooks.
struct Tables {
  int threads = -1;
  int open_files = -1;
  int contexts = -1;
  int objects = -1;
  int errors = -1;
  int verbs = -1;
  int events = -1;
  const volatile Totals* totals = nullptr;

  AppViews read_app_views() const;
  std::set<uint32_t> read_openers() const;  // the pids that opened the contexts
  std::vector<ThreadState> read_threads() const;
  std::vector<std::pair<ErrorKey, uint64_t>> read_errors() const;
  VerbCounts read_verb(uint32_t verb) const;

  void forget_thread(uint32_t pid, uint32_t tid) const;
  void forget_context(uint32_t serial, const AppView& app) const;
};

}  // namespace graylink::tracer
