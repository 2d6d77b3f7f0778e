#include "bench/accuracy/rows.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sim/placement.hpp"

namespace graylink::bench {
namespace {

using sim::FaultKind;
using sim::Paths;
using sim::Rng;
using sim::Scenario;
using SetUp = std::function<void(Scenario&, Rng&)>;

constexpr size_t kMaxFaults = 16;
constexpr double kNoisyLoss = 1e-4;
constexpr double kWarmUpSeconds = 10;

struct Shape {
  const char* name;
  size_t most_faults = kMaxFaults;
  bool timed = true;  // the large ones are given as totals, which is many times cheaper
};

constexpr Shape kTiny{"leaf-spine:4x2", 3};
constexpr Shape kLeafSpine{"leaf-spine:32x16"};
constexpr Shape kRails{"rails:1024"};
constexpr Shape kFatTree{"fat-tree:10"};
constexpr std::array kMiddling{kLeafSpine, kRails, kFatTree};
constexpr std::array kSmaller{kTiny, kLeafSpine, kRails, kFatTree};
constexpr std::array kCheap{kTiny, Shape{"leaf-spine:16x8"}, kFatTree};

sim::Workload any_job(Rng& rng) {
  return static_cast<sim::Workload>(1 + rng.below(sim::kWorkloadNames.size() - 1));
}

// Any number of hardware faults of any kinds under a job, after `vary` has had its say.
SetUp faulty(Shape shape, Paths paths, const SetUp& vary = {}) {
  return [=](Scenario& s, Rng& rng) {
    s.fabric.shape = shape.name;
    s.paths = paths;
    s.timed = shape.timed;
    if (vary) vary(s, rng);
    s.faults = sim::draw_faults(sim::probed_faults(), rng.below(shape.most_faults + 1),
                                s.timed ? s.seconds : 0, rng);
    s.workload = any_job(rng);
  };
}

void add_located(std::vector<Row>& rows) {
  const auto exact = [&](std::string_view name, SetUp set_up) {
    rows.push_back({Measure::exact, fmt::format("exact/{}", name), std::move(set_up)});
  };
  for (const Shape& shape : kSmaller) exact(shape.name, faulty(shape, Paths::exact));
  for (const char* name : {"planes:1024", "fat-tree:32", "clos:32768"}) {
    exact(name, faulty({.name = name, .timed = false}, Paths::exact));
  }
  exact("parallel-cables", faulty({"leaf-spine:16x4"}, Paths::exact, [](Scenario& s, Rng& rng) {
          s.fabric.parallel = 2 + rng.below(3);
        }));
  exact("missing-links",
        faulty(kFatTree, Paths::exact, [](Scenario& s, Rng&) { s.fabric.missing = 0.1; }));
  exact("mixed-speeds",
        faulty(kFatTree, Paths::exact, [](Scenario& s, Rng&) { s.fabric.mixed_speeds = true; }));
  exact("totals", faulty(kFatTree, Paths::exact, [](Scenario& s, Rng&) { s.timed = false; }));
  exact("software-clock",
        faulty(kFatTree, Paths::exact, [](Scenario& s, Rng&) { s.software_clock = true; }));
  rows.back().on_target = false;  // the floor of 2 µs is for NICs that stamp their packets

  for (const auto& [measure, name, paths] : {std::tuple{Measure::half, "half", Paths::half},
                                             {Measure::stale, "stale", Paths::stale},
                                             {Measure::unknown, "unknown", Paths::none},
                                             {Measure::sprayed, "sprayed", Paths::sprayed}}) {
    for (const Shape& shape : kSmaller) {
      rows.push_back({measure, fmt::format("{}/{}", name, shape.name), faulty(shape, paths)});
    }
  }
  for (const auto& [name, paths] :
       {std::pair{"adaptive", Paths::adaptive}, {"mistraced", Paths::mistraced}}) {
    rows.push_back(
        {Measure::misled, fmt::format("misled/{}", name), faulty({"leaf-spine:8x4", 3}, paths)});
  }
}

SetUp passive(Paths paths) {
  return [=](Scenario& s, Rng& rng) {
    s = {.fabric = {.shape = kFatTree.name, .nics_per_leaf = 15, .background_loss = kNoisyLoss},
         .faults = {1 + rng.below(5), {FaultKind::loss}},
         .paths = paths,
         .seed = s.seed,
         .packets_per_second = 0,
         .passive_flows = 5000,
         .timed = false};
    for (sim::FaultRequest& fault : s.faults) fault.size = rng.uniform(0.002, 0.02);
  };
}

// Every fault counts here, as it does in the figures that these rows are compared with.
void add_passive(std::vector<Row>& rows) {
  const auto add = [&](Measure measure, const char* name, Paths paths, double rate, bool target) {
    rows.push_back({.measure = measure,
                    .name = name,
                    .set_up = passive(paths),
                    .follow_up_rate = rate,
                    .floor = sim::Floor::ignored,
                    .on_target = target});
  };
  add(Measure::passive, "passive/paths-known", Paths::exact, 0, true);
  add(Measure::passive, "passive/paths-unknown", Paths::none, 0, false);
  add(Measure::follow_up, "follow-up/150-a-second", Paths::exact, 150, false);
  add(Measure::follow_up, "follow-up/1000-a-second", Paths::exact, 1000, true);
}

void add_innocent(std::vector<Row>& rows) {
  std::vector<std::pair<std::string, SetUp>> cases{
      {"clean", [](Scenario&, Rng&) {}},
      {"cables-to-300m", [](Scenario& s, Rng&) { s.fabric.longest_m = 300; }},
      {"cables-to-2km", [](Scenario& s, Rng&) { s.fabric.longest_m = 2000; }},
      {"mixed-speeds", [](Scenario& s, Rng&) { s.fabric.mixed_speeds = true; }},
      {"background-loss", [](Scenario& s, Rng&) { s.fabric.background_loss = kNoisyLoss; }},
      {"short-flows", [](Scenario& s, Rng& rng) {
         s.fabric.background_loss = kNoisyLoss;
         s.passive_flows = 5000;
         if (rng.chance(0.5)) s.packets_per_second = 0;
       }}};
  for (auto i = static_cast<size_t>(FaultKind::incast); i < sim::kFaultKinds; ++i) {
    const auto kind = static_cast<FaultKind>(i);
    cases.emplace_back(name_of(kind), [kind](Scenario& s, Rng& rng) {
      s.faults = sim::draw_faults({&kind, 1}, 1 + rng.below(2), s.seconds, rng);
      if (kind == FaultKind::stalled_cpu) s.software_clock = rng.chance(0.5);
    });
  }
  for (const bool watched : {false, true}) {
    for (const auto& [name, vary] : cases) {
      const auto set_up = [vary = vary](Scenario& s, Rng& rng) {
        s.fabric.shape = rng.pick(kCheap).name;
        s.counters = rng.chance(0.5);
        vary(s, rng);
      };
      rows.push_back({.measure = Measure::innocent,
                      .name = fmt::format("{}/{}", watched ? "watched" : "innocent", name),
                      .set_up = set_up,
                      .watched = watched});
    }
  }
}

// What is little, or looks odd, and is no fault.
void add_sparse(std::vector<Row>& rows) {
  rows.push_back({Measure::innocent, "innocent/one-second", [](Scenario& s, Rng& rng) {
                    s.fabric.shape = rng.pick(kSmaller).name;
                    s.seconds = 1;
                    s.packets_per_second = rng.log_uniform(2, 50);
                  }});
  rows.push_back({Measure::innocent, "innocent/untraced-cables-to-300m", [](Scenario& s, Rng& rng) {
                    s.fabric.shape = rng.pick(kSmaller).name;
                    s.fabric.longest_m = 300;
                    s.paths = Paths::none;
                  }});
}

void add_brief(std::vector<Row>& rows) {
  const auto add = [&](const char* name, FaultKind kind, int seconds, double step_s) {
    const auto set_up = [=](Scenario& s, Rng& rng) {
      s.fabric.shape = rng.chance(0.5) ? kTiny.name : "leaf-spine:8x4";
      s.seconds = seconds;
      s.packets_per_second = 40;
      s.clock_step_s = rng.chance(0.5) ? step_s : -step_s;
      const double length = rng.log_uniform(10, std::min(60, seconds / 2));
      const double begin = rng.uniform(0, seconds - length);
      s.faults = {{.kind = kind, .begin_s = begin, .end_s = begin + length}};
      if (kind == FaultKind::loss) s.faults[0].size = rng.log_uniform(0.05, 0.5);
    };
    rows.push_back({Measure::brief, fmt::format("brief/{}", name), set_up});
  };
  add("delay-in-10-minutes", FaultKind::delay, 600, 0);
  add("delay-in-an-hour", FaultKind::delay, 3600, 0);
  add("loss-in-an-hour", FaultKind::loss, 3600, 0);
  add("clock-step", FaultKind::delay, 30, 600);
}

// Faults on a share of the directed links between switches: all loss, all delay, or both.
SetUp many_faults(const char* shape, double least, double most) {
  return [=](Scenario& s, Rng& rng) {
    s.fabric.shape = shape;
    const sim::Fabric fabric = sim::build_fabric(s.fabric, s.seed);
    const auto links = static_cast<double>(fabric.lines.size() - 2 * fabric.nics.size());
    const double share_of_loss = rng.pick(std::array{0.0, 0.5, 1.0});
    s.faults.resize(static_cast<size_t>(std::ceil(links * rng.uniform(least, most))));
    for (sim::FaultRequest& fault : s.faults)
      fault = {.kind = rng.chance(share_of_loss) ? FaultKind::loss : FaultKind::delay,
               .spares_nics = true};
  };
}

void add_widespread(std::vector<Row>& rows) {
  for (const char* shape : {"leaf-spine:8x4", "leaf-spine:16x8", kRails.name, kFatTree.name}) {
    rows.push_back(
        {Measure::widespread, fmt::format("widespread/{}", shape), many_faults(shape, 0.05, 0.25)});
  }
  rows.push_back(
      {Measure::extreme, "extreme/every-cable", many_faults("leaf-spine:8x4", 0.5, 0.5)});
  rows.push_back({Measure::extreme, "extreme/two-hosts", [](Scenario& s, Rng& rng) {
                    s.fabric = {.shape = "leaf-spine:2x1", .nics_per_leaf = 1};
                    s.faults = {{.kind = rng.pick(std::array{FaultKind::loss, FaultKind::flap,
                                                             FaultKind::delay}),
                                 .begin_s = rng.uniform(5, 20)}};
                  }});
}

// A job of any kind on any fabric, with or without counters. The switches give no port speeds.
void load(Scenario& s, Rng& rng) {
  s.fabric.shape = rng.pick(std::array{"leaf-spine:8x4", "leaf-spine:16x8", kFatTree.name});
  s.fabric.cut_through = rng.chance(0.5);
  s.mixed_nics = rng.chance(0.25);
  s.workload = any_job(rng);
  s.counters = s.fabric.cut_through || rng.chance(0.5);  // something must tell the speed
  s.switch_speeds = false;
}

void add_loaded(std::vector<Row>& rows) {
  const auto slow = [&](Measure measure, std::string name, double gbps, int noise_ns, bool target) {
    const bool watched = measure == Measure::capacity_time;
    const auto set_up = [=](Scenario& s, Rng& rng) {
      load(s, rng);
      s.stamp_noise_us = noise_ns / 1000.0;
      s.faults = {{.kind = FaultKind::reduced_rate, .size = gbps, .spares_nics = true}};
      if (watched) s.faults[0].begin_s = kWarmUpSeconds + rng.uniform();
      if (watched) s.seconds = 45;
    };
    rows.push_back({.measure = measure,
                    .name = std::move(name),
                    .set_up = set_up,
                    .watched = watched,
                    .floor = sim::Floor::ignored,
                    .on_target = target});
  };
  for (const int noise_ns : {20, 40, 100, 200, 300})
    slow(Measure::capacity, fmt::format("capacity/half-at-{}ns", noise_ns), 200, noise_ns,
         noise_ns <= 40);
  slow(Measure::capacity, "capacity/quarter-at-40ns", 100, 40, true);
  slow(Measure::capacity, "capacity/quarter-at-300ns", 100, 300, false);
  for (const auto& [name, gbps] : {std::pair{"half", 200.0}, {"quarter", 100.0}}) {
    slow(Measure::capacity, fmt::format("capacity/shaper-to-a-{}", name), gbps, 40, false);
    rows.back().set_up = [base = rows.back().set_up](Scenario& s, Rng& rng) {
      base(s, rng);
      s.faults[0].kind = FaultKind::shaper;
      s.counters = true;
      if (s.workload == sim::Workload::one_ring || s.workload == sim::Workload::incast)
        s.workload = sim::Workload::ring;  // those leave most links idle
    };
  }
  slow(Measure::capacity_time, "time/half-rate", 200, 40, true);

  rows.push_back({Measure::loaded, "loaded/any-fault", [](Scenario& s, Rng& rng) {
                    load(s, rng);
                    s.faults =
                        sim::draw_faults(sim::probed_faults(), 1 + rng.below(4), s.seconds, rng);
                  }});
  for (const bool watched : {false, true}) {
    const auto set_up = [](Scenario& s, Rng& rng) {
      load(s, rng);
      s.fabric.mixed_speeds = rng.chance(0.25);
      s.stamp_noise_us = rng.log_uniform(0.02, 0.3);
    };
    rows.push_back({.measure = Measure::innocent,
                    .name = watched ? "watched/busy" : "innocent/busy",
                    .set_up = set_up,
                    .watched = watched});
  }
}

void add_causes(std::vector<Row>& rows) {
  std::vector<FaultKind> kinds;
  for (size_t i = 0; i < sim::kFaultKinds; ++i) {
    const auto kind = static_cast<FaultKind>(i);
    if (cause_of(kind) && kind != FaultKind::shaper) kinds.push_back(kind);  // which needs a job
  }
  for (const Shape& shape : kSmaller) {
    const auto set_up = [=](Scenario& s, Rng& rng) {
      s.fabric.shape = shape.name;
      s.counters = true;
      s.faults = sim::draw_faults(kinds, 1 + rng.below(shape.most_faults / 2 + 1), s.seconds, rng);
    };
    rows.push_back({Measure::cause, fmt::format("causes/{}", shape.name), set_up});
  }
}

void add_timed(std::vector<Row>& rows) {
  const auto add = [&](FaultKind kind, double rate, std::string_view suffix) {
    const auto set_up = [=](Scenario& s, Rng& rng) {
      s.fabric.shape = rng.pick(kMiddling).name;
      s.packets_per_second = rate;
      s.faults = {{.kind = kind, .begin_s = kWarmUpSeconds + rng.uniform()}};
      if (kind == FaultKind::loss) s.faults[0].size = rng.log_uniform(0.02, 0.1);
    };
    rows.push_back({.measure = Measure::time,
                    .name = fmt::format("time/{}{}", name_of(kind), suffix),
                    .set_up = set_up,
                    .watched = true});
  };
  add(FaultKind::delay, 150, "");
  add(FaultKind::loss, 150, "");
  // With NIC clocks a probe takes a third packet, so 150 packets a second are 50 probes.
  add(FaultKind::loss, 100, "-at-50-probes");

  for (const bool mended : {false, true}) {
    const auto set_up = [=](Scenario& s, Rng& rng) {
      const Shape shape = rng.pick(kCheap);
      s.fabric.shape = shape.name;
      s.seconds = 120;
      s.faults = sim::draw_faults(sim::probed_faults(), 1 + rng.below(3), 0, rng);
      for (sim::FaultRequest& fault : s.faults) {
        fault.begin_s = kWarmUpSeconds + rng.uniform(0, 5);
        if (mended) fault.end_s = 45;
      }
    };
    rows.push_back({.measure = Measure::flicker,
                    .name = mended ? "flicker/faults-mended" : "flicker/faults-stay",
                    .set_up = set_up,
                    .watched = true});
  }
}

}  // namespace

Scenario Row::scenario(uint64_t seed) const {
  // Rows of one seed would otherwise all have the same faults. Those with follow-ups should.
  uint64_t mixed = seed;
  if (measure != Measure::passive && measure != Measure::follow_up) {
    for (const char c : name) mixed = sim::hash_of({mixed, static_cast<uint64_t>(c)});
  }
  Rng rng(mixed, sim::Stream::choices);
  Scenario made{.seed = mixed, .clock_offsets = rng.chance(0.5)};
  made.fabric.background_loss = rng.log_uniform(1e-7, kNoisyLoss);
  set_up(made, rng);
  return made;
}

std::vector<Row> all_rows() {
  std::vector<Row> rows;
  add_located(rows);
  add_passive(rows);
  add_innocent(rows);
  add_sparse(rows);
  add_causes(rows);
  add_timed(rows);
  add_brief(rows);
  add_widespread(rows);
  add_loaded(rows);
  return rows;
}

}  // namespace graylink::bench
