#pragma once

#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {

// Says why a job died or crawled. The core places what it can on the fabric, and this adds the
// rest.
class Postmortem {
 public:
  explicit Postmortem(Account account);

  // For the core's evidence.
  const std::vector<Record>& records() const { return records_; }

  // A fault that a hub saw on the job's paths.
  void add_incident(Finding finding, std::string source);

  void complete(Verdict& verdict, std::optional<double> expected_gbps);

 private:
  void add_ranks(const Hang& hang, Verdict& verdict);
  void explain_unknown(const Hang& hang, const SlowRuns& runs, Verdict& verdict) const;
  std::string statement_of(const Event& event, const Topology& fabric) const;
  const Event* first_of(Event::What what) const;

  Account account_;
  std::vector<Record> records_;
  bool has_nic_fault_ = false;
  Failures failures_;
  std::vector<std::pair<Finding, std::string>> incidents_;
};

}  // namespace graylink::postmortem
