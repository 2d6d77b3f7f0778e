#pragma once

#include "core/records/record.hpp"
#include "postmortem/readers/account.hpp"

// Each kind of first cause. They mark the events that they rest on as causes.
namespace graylink::postmortem {

// Whether an event shows that a job's traffic or collectives had already failed.
bool is_symptom(const Event& event);

// The NICs that failed, by their hosts' own logs, for the core to place.
std::vector<EventRecord> nic_faults(Account& account);

// The processes that failed before anything else did.
struct Failures {
  std::vector<Finding> findings;
  std::string summary;           // empty if there was none
  bool is_only_silence = false;  // a node stopped answering its scheduler
};
Failures first_failures(Account& account);

// The failed completions, for the core to place on the fabric.
std::vector<Record> completion_records(const Account& account);

// What a peer is called: its host if that is known, or else its address.
std::string peer_of(const Event& event, const Account& account, const Topology& fabric);

// The hosts or NICs at which the failed connections of one kind meet.
std::vector<Finding> shared_peers(Account& account, const Topology& fabric, Event::What what);

// A sentence on connections between two rails, if any failed.
std::optional<std::string> crossed_rails(const Account& account);

// The ranks that the others wait for, followed back through the process groups.
struct Hang {
  std::vector<Straggler> stragglers;
  std::string summary;  // of a hang that no rank stands out in
};
Hang find_hang(const Account& account);

// What the slow runs of benchmarks share, and the fast ones do not.
struct SlowRuns {
  std::vector<Finding> findings;
  std::string summary;
};
SlowRuns compare_runs(const Account& account, const Topology& fabric,
                      std::optional<double> expected_gbps);

// "ran out of retries against gpu3"
std::string sentence_of(const Event& event, const Account& account, const Topology& fabric);
std::vector<Moment> timeline_of(const Account& account, const Topology& fabric);

// The suspects are equally likely.
Finding finding_on(std::vector<Suspect> suspects, Symptom symptom, double confidence);

}  // namespace graylink::postmortem
