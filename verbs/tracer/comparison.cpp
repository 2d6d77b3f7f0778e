#include "verbs/tracer/comparison.hpp"

#include <algorithm>
#include <set>

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

constexpr size_t kContext = 5;
constexpr size_t kMaxEvents = 10'000;
// Pairing threads by similarity is quadratic. Above this many pairs, they are paired in order.
constexpr size_t kMaxPairs = 1'000'000;

// The number of calls to these depends on timing, so they are not compared.
std::set<std::string> timing_verbs() {
  std::set<std::string> names;
  for (uint32_t verb = 0; verb < kVerbs; ++verb) {
    if (is_doorbell(verb)) names.insert(verb_name(verb));
  }
  return names;
}

size_t shared_steps(const Run& good, const Run::Thread& a, const Run& bad, const Run::Thread& b) {
  const auto same = [&](const Run::Step& x, const Run::Step& y) {
    return good.comparable_text(x) == bad.comparable_text(y);
  };
  return std::ranges::mismatch(a.steps, b.steps, same).in1 - a.steps.begin();
}

struct Pair {
  const Run::Thread* good = nullptr;
  const Run::Thread* bad = nullptr;
  size_t shared = 0;

  bool agrees() const {
    return good != nullptr && bad != nullptr && shared == good->steps.size() &&
           shared == bad->steps.size();
  }
};

// Pairs the most similar threads first: identical ones, then those of the same program, then by the
// calls that they share.
std::vector<Pair> pair_up(const Run& good, const Run& bad) {
  const bool weighs_all = good.threads().size() * bad.threads().size() <= kMaxPairs;
  std::vector<Pair> options;
  for (size_t i = 0; i < good.threads().size(); ++i) {
    const size_t end = std::min(weighs_all ? SIZE_MAX : i + 1, bad.threads().size());
    for (size_t j = weighs_all ? 0 : i; j < end; ++j) {
      const Run::Thread& a = good.threads()[i];
      const Run::Thread& b = bad.threads()[j];
      options.push_back({&a, &b, shared_steps(good, a, bad, b)});
    }
  }
  std::ranges::stable_sort(options, std::greater(), [](const Pair& it) {
    return std::tuple(it.agrees(), it.good->program == it.bad->program, it.shared);
  });
  std::vector<Pair> pairs;
  std::set<const Run::Thread*> good_taken;
  std::set<const Run::Thread*> bad_taken;
  for (const Pair& it : options) {
    if (good_taken.contains(it.good) || bad_taken.contains(it.bad)) continue;
    good_taken.insert(it.good);
    bad_taken.insert(it.bad);
    pairs.push_back(it);
  }
  for (const Run::Thread& it : good.threads()) {
    if (!good_taken.contains(&it)) pairs.push_back({.good = &it});
  }
  for (const Run::Thread& it : bad.threads()) {
    if (!bad_taken.contains(&it)) pairs.push_back({.bad = &it});
  }
  return pairs;
}

const Run::Step* step_at(const Run::Thread* thread, size_t index) {
  return thread != nullptr && index < thread->steps.size() ? &thread->steps[index] : nullptr;
}

Divergence divergence_of(const Pair& pair, const Run& good, const Run& bad) {
  const Run::Thread& thread = pair.bad != nullptr ? *pair.bad : *pair.good;
  Divergence it{.program = thread.program, .pid = thread.pid, .index = pair.shared};
  for (size_t i = pair.shared - std::min(pair.shared, kContext); i < pair.shared; ++i)
    it.before.push_back(bad.text_of(thread.steps[i]));
  if (const Run::Step* step = step_at(pair.good, pair.shared)) {
    it.good = good.text_of(*step);
    it.seconds = step->t - good.began();
  }
  if (const Run::Step* step = step_at(pair.bad, pair.shared)) {
    it.bad = bad.text_of(*step);
    it.seconds = step->t - bad.began();
    return it;
  }
  for (const DriverRecord& event : bad.events()) {
    if (pair.bad == nullptr || event.event != DriverRecord::Event::hang || event.tid != thread.tid)
      continue;
    it.bad = event.what();
    it.seconds = event.t.value_or(0) - event.seconds.value_or(0) - bad.began();
  }
  return it;
}

// A state mismatch can appear even though both runs made the same calls with the same results.
std::optional<Divergence> new_mismatch(const Run& good, const Run& bad) {
  for (const DriverRecord& event : bad.events()) {
    // A mismatch that has a verb comes from a failed call, and that call explains it better.
    if (event.event != DriverRecord::Event::mismatch || !event.verb.empty() ||
        std::ranges::count(good.events(), event.kind, &DriverRecord::kind) > 0) {
      continue;
    }
    Divergence it{.program = event.program, .pid = event.pid.value_or(0), .bad = event.what()};
    const double t = event.parted.value_or(event.t.value_or(0));
    it.seconds = t - bad.began();
    const auto thread = std::ranges::find(bad.threads(), it.pid, &Run::Thread::pid);
    if (thread == bad.threads().end()) return it;
    it.index =
        std::ranges::upper_bound(thread->steps, t, {}, &Run::Step::t) - thread->steps.begin();
    for (size_t i = it.index - std::min(it.index, kContext); i < it.index; ++i)
      it.before.push_back(bad.text_of(thread->steps[i]));
    return it;
  }
  return std::nullopt;
}

}  // namespace

Run::Run(LineReader& lines) {
  const std::set<std::string> doorbells = timing_verbs();
  std::map<std::pair<uint32_t, uint32_t>, size_t> thread_ids;
  std::map<std::string, uint32_t> text_ids;
  const auto on_call = [&](const RecordedCall& call) {
    const bool is_waiting = call.verb == verb_name(kCmGetEvent) && !call.error.empty();
    if (is_waiting || (call.error.empty() && doorbells.contains(call.verb))) return;
    if (++calls_ > kMaxCalls)
      throw Error("there are more than {} calls; record a shorter run", format_count(kMaxCalls));
    began_ = calls_ == 1 ? call.t : std::min(began_, call.t);
    const auto [thread, is_new] = thread_ids.try_emplace({call.pid, call.tid}, threads_.size());
    if (is_new) threads_.push_back({call.pid, call.tid, call.program});
    const auto [text, is_new_text] = text_ids.try_emplace(call.text(), texts_.size());
    if (is_new_text)
      texts_.push_back(
          {text->first, name_key(call.verb + ' ' + call.arguments + ' ' + call.error)});
    threads_[thread->second].steps.push_back({call.t, text->second});
  };
  facts_ = read_recording(lines, on_call, [&](const DriverRecord& event) {
    const bool matters =
        event.event == DriverRecord::Event::hang || event.event == DriverRecord::Event::mismatch;
    if (matters && !event.informational && events_.size() < kMaxEvents) events_.push_back(event);
  });
}

std::optional<Divergence> first_divergence(const Run& good, const Run& bad) {
  std::optional<Divergence> first = new_mismatch(good, bad);
  // A thread that only stops early has usually done so because of another thread. The only time
  // known for it is that of the good run.
  const auto order = [](const Divergence& it) { return std::pair(it.bad.empty(), it.seconds); };
  for (const Pair& pair : pair_up(good, bad)) {
    if (pair.agrees()) continue;
    Divergence it = divergence_of(pair, good, bad);
    if (!first || order(it) < order(*first)) first = std::move(it);
  }
  return first;
}

}  // namespace graylink::tracer
