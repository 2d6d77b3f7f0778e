// One rank of a workload. `scripts/testbed.sh traffic` starts one on each host, and checks the
// settings, which come as NAME=VALUE.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include <fmt/core.h>
#include <unistd.h>

#include "testbed/workloads/node.hpp"

namespace graylink::workload {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr unsigned kStallSeconds = 60;  // without a round, after which SIGALRM ends the rank

struct Plan {
  explicit Plan(const std::map<std::string, std::string>& given)
      : rank(std::stoi(given.at("rank"))),
        ranks(std::stoi(given.at("ranks"))),
        channels(std::stoi(given.at("channels"))),
        qps(std::stoi(given.at("qps"))),
        words(std::stoul(given.at("size")) / sizeof(uint32_t)),
        duration(std::stoi(given.at("duration"))),
        nap(std::stoi(given.at("nap"))),
        log(given.at("log")),
        node{given.at("device"), given.at("meet"), rank, 0,
             static_cast<uint32_t>(std::stoul(given.at("seed")))} {
    if (given.contains("retries"))
      node.retries = static_cast<uint8_t>(std::stoi(given.at("retries")));
  }

  Node open(size_t messages) const {
    Node::Settings settings = node;
    settings.words = messages * words;
    return Node(settings);
  }

  int rank;
  int ranks;
  int channels;
  int qps;       // to each neighbour
  size_t words;  // in one message
  std::chrono::seconds duration;
  milliseconds nap;  // that this rank takes between a receive and its next post
  std::string log;   // a file for the time at which each round ends, in monotonic milliseconds
  Node::Settings node;
};

void report(const Plan& plan, const Node& node, int rounds, Clock::time_point began) {
  const std::chrono::duration<double, std::milli> took = Clock::now() - began;
  fmt::print("rank {} on {}: {} rounds of {:.1f} ms, {} bytes sent\n", plan.rank, plan.node.device,
             rounds, took.count() / rounds, node.bytes_sent());
}

// A ring all-reduce on each channel, each ring in an order of its own.
class AllReduce {
 public:
  explicit AllReduce(const Plan& plan)
      : plan_(plan),
        steps_(2 * (plan.ranks - 1)),
        node_(plan.open(at(plan.channels, 0) / plan.words)) {
    std::vector<int> order(plan.ranks);
    std::iota(order.begin(), order.end(), 0);
    std::mt19937 random(plan.node.seed);
    for (int channel = 0; channel < plan.channels; ++channel) {
      Ring& ring = rings_.emplace_back();
      ring.place = static_cast<int>(std::ranges::find(order, plan.rank) - order.begin());
      const int next = order[(ring.place + 1) % plan.ranks];
      const int previous = order[(ring.place + plan.ranks - 1) % plan.ranks];
      for (int qp = 0; qp < plan.qps; ++qp) {
        const auto name = [&](int sender) {
          return fmt::format("ring{}-{}-{}", channel, sender, qp);
        };
        ring.out.push_back(node_.add_connection(name(plan.rank), next));
        ring.in.push_back(node_.add_connection(name(previous), previous));
      }
      std::ranges::shuffle(order, random);
    }
    node_.connect(plan.ranks);
  }

  void run() {
    const Clock::time_point began = Clock::now();
    std::ofstream log(plan_.rank == 0 ? plan_.log : "");
    int rounds = 0;
    for (bool is_last = false; !is_last; ++rounds) {
      alarm(kStallSeconds);
      is_last = reduce(rounds, plan_.rank == 0 && Clock::now() - began >= plan_.duration);
      log << Clock::now().time_since_epoch() / milliseconds(1) << '\n' << std::flush;
    }
    report(plan_, node_, rounds, began);
    node_.meet("done", plan_.ranks);
  }

 private:
  struct Ring {
    int place = 0;
    std::vector<int> out;
    std::vector<int> in;
  };

  // A channel's memory is a chunk for each rank, and then a place for each step to land in.
  size_t at(int channel, int chunk) const {
    return (static_cast<size_t>(channel) * (plan_.ranks + steps_) + chunk) * plan_.words;
  }

  std::span<uint32_t> chunk(int channel, int number) {
    return node_.memory().subspan(at(channel, number), plan_.words);
  }

  // Returns whether any rank wants to stop. That wish goes round with the data.
  bool reduce(int round, bool wants_to_stop) {
    const int ranks = plan_.ranks;
    for (int channel = 0; channel < plan_.channels; ++channel) {
      for (int i = 0; i < ranks; ++i) std::ranges::fill(chunk(channel, i), round + i + plan_.rank);
    }
    for (int step = 0; step < steps_; ++step) {
      const int qp = (round * steps_ + step + round) % plan_.qps;
      const auto sent_by = [&](int place) { return (place - step + 2 * ranks) % ranks; };
      for (int channel = 0; channel < plan_.channels; ++channel) {
        const Ring& ring = rings_[channel];
        node_.write(ring.out[qp], at(channel, sent_by(ring.place)), at(channel, ranks + step),
                    plan_.words, wants_to_stop ? 1 : 0);
      }
      for (int channel = 0; channel < plan_.channels; ++channel) {
        wants_to_stop = node_.receive(rings_[channel].in[qp]) != 0 || wants_to_stop;
        const std::span own = chunk(channel, sent_by(rings_[channel].place - 1));
        if (step >= ranks - 1) std::ranges::fill(own, 0);
        std::ranges::transform(own, chunk(channel, ranks + step), own.begin(), std::plus());
      }
      node_.drain();
      std::this_thread::sleep_for(plan_.nap);
    }
    for (int channel = 0; channel < plan_.channels; ++channel) {
      for (int i = 0; i < ranks; ++i) {
        const uint32_t sum = ranks * (round + i) + ranks * (ranks - 1) / 2;
        if (std::ranges::count(chunk(channel, i), sum) != static_cast<long>(plan_.words))
          throw std::runtime_error(fmt::format("round {} gave a wrong sum", round));
      }
    }
    return wants_to_stop;
  }

  const Plan& plan_;
  int steps_;
  Node node_;
  std::vector<Ring> rings_;
};

// Returns this rank's connections to the other half, each with its rank in the first.
std::vector<std::pair<int, int>> join_halves(const Plan& plan, Node& node) {
  const int prefills = plan.ranks / 2;
  std::vector<std::pair<int, int>> connections;
  for (int qp = 0; qp < plan.qps; ++qp) {
    for (int from = 0; from < prefills; ++from) {
      for (int to = prefills; to < plan.ranks; ++to) {
        if (plan.rank != from && plan.rank != to) continue;
        const std::string name = fmt::format("kv{}-{}-{}", from, to, qp);
        connections.emplace_back(node.add_connection(name, plan.rank == from ? to : from), from);
      }
    }
  }
  return connections;
}

// The first half of the ranks prefill, and send each cache to a decoding rank as a burst of blocks
// of which only the last is signalled. The receiver checks it and answers.
void transfer_caches(const Plan& plan) {
  constexpr int kBlocks = 8;
  constexpr milliseconds kBetweenBursts{20};
  const int prefills = plan.ranks / 2;
  const bool prefills_here = plan.rank < prefills;
  Node node = plan.open(static_cast<size_t>(kBlocks) * prefills);
  const auto connections = join_halves(plan, node);
  node.connect(plan.ranks);

  const auto send = [&](int connection, size_t cache, uint32_t value) {
    std::ranges::fill(node.memory().subspan(cache, kBlocks * plan.words), value);
    for (size_t at = cache; at < cache + (kBlocks - 1) * plan.words; at += plan.words)
      node.write_quietly(connection, at, at, plan.words);
    const size_t last = cache + (kBlocks - 1) * plan.words;
    node.write(connection, last, last, plan.words, value);
    const uint32_t answer = node.receive(connection);
    node.drain();
    std::this_thread::sleep_for(kBetweenBursts + plan.nap);
    return answer;
  };
  const auto take = [&](int connection, size_t cache, bool wants_to_stop) {
    const uint32_t value = node.receive(connection);
    if (std::ranges::count(node.memory().subspan(cache, kBlocks * plan.words), value) !=
        static_cast<long>(kBlocks * plan.words)) {
      throw std::runtime_error("a cache arrived damaged");
    }
    std::this_thread::sleep_for(plan.nap);
    node.write(connection, 0, cache, 0, wants_to_stop ? 1 : 0);
    node.drain();
    return value;
  };

  // The first decoding rank calls time in its answers. The prefilling ranks pass that on in the
  // next round, as an odd value, and that round is the last for all.
  const Clock::time_point began = Clock::now();
  int rounds = 0;
  for (bool is_last = false, is_called = false; !is_last; ++rounds) {
    alarm(kStallSeconds);
    const bool calls = plan.rank == prefills && Clock::now() - began >= plan.duration;
    is_last = is_called;
    for (const auto& [connection, from] : connections) {
      const size_t cache = static_cast<size_t>(from) * kBlocks * plan.words;
      if (prefills_here) {
        is_called = send(connection, cache, 2 * rounds + (is_last ? 1 : 0)) != 0 || is_called;
      } else {
        is_last = take(connection, cache, calls) % 2 == 1;
      }
    }
  }
  report(plan, node, rounds, began);
  node.meet("done", plan.ranks);
}

}  // namespace
}  // namespace graylink::workload

int main(int argc, char** argv) {
  using namespace graylink::workload;
  try {
    std::map<std::string, std::string> given;
    for (const std::string word : std::span(argv, argc).subspan(1))
      given[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    const Plan plan(given);
    alarm(kStallSeconds);
    if (given.at("workload") == "kv") {
      transfer_caches(plan);
    } else {
      AllReduce(plan).run();
    }
    return 0;
  } catch (const std::logic_error&) {
    std::fputs("graylink-workload: bad settings; run it by scripts/testbed.sh traffic\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "graylink-workload: %s\n", error.what());
  }
  return 1;
}
