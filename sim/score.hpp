#pragma once

#include "sim/truth.hpp"

// Judges findings against the truth. docs/simulator.md gives the rules.
namespace graylink::sim {

enum class Match : uint8_t {
  none,
  group,  // the suspect or an alternative is the fault
  exact,  // the suspect is, and so is every alternative
};

Match match(const Finding& finding, const TrueFault& fault);

// A count of successes among trials. Ratios add up over runs.
struct Ratio {
  uint64_t hits = 0;
  uint64_t total = 0;

  void add(bool hit) { *this += {hit ? 1U : 0U, 1}; }
  Ratio& operator+=(const Ratio& other) {
    hits += other.hits;
    total += other.total;
    return *this;
  }
  // 1 if there were no trials.
  double value() const {
    return total == 0 ? 1 : static_cast<double>(hits) / static_cast<double>(total);
  }
};

// Precision = faults found / (faults found + wrong findings), so a second finding on the same fault
// does not raise it.
struct Accuracy {
  Ratio precision;
  Ratio recall;

  Accuracy& operator+=(const Accuracy& other) {
    precision += other.precision;
    recall += other.recall;
    return *this;
  }
  double f1() const;
};

struct Score {
  struct OfFault {
    bool required = false;
    Match match = Match::none;  // the best of any finding
    size_t group = 0;           // the suspects of the smallest finding that holds it
    bool right_cause = false;   // in every finding that holds it
  };
  struct OfFinding {
    Match match = Match::none;
    bool blames_healthy = false;  // it sends someone to a cable or switch with nothing wrong
  };

  std::vector<OfFault> faults;      // in the truth's order
  std::vector<OfFinding> findings;  // in the verdict's
  Accuracy exact;
  Accuracy grouped;

  bool blames_healthy() const;
};

enum class Floor : bool { ignored, applied };

// Hardware faults must be found, except those below the detection floor if it is applied. Finding
// any other fault counts as neither right nor wrong.
Score score(std::span<const Finding> findings, const Truth& truth, Floor floor = Floor::applied);

// A line for each miss, wrong finding and wrong cause.
std::vector<std::string> complaints(const Score& score, std::span<const Finding> findings,
                                    const Truth& truth, bool causes);

}  // namespace graylink::sim
