#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <infiniband/verbs.h>

// Just enough of verbs for the testbed's workloads. It knows nothing of graylink.
namespace graylink::workload {

// One rank's device, with one buffer and one CQ for all its QPs.
class Node {
 public:
  struct Settings {
    std::string device;
    std::string meeting_place;  // a directory in which the ranks leave their addresses
    int rank = 0;
    size_t words = 0;
    uint32_t seed = 0;
    uint8_t retries = 7;  // which Soft-RoCE takes for "without end"
  };

  explicit Node(Settings settings);

  std::span<uint32_t> memory() { return memory_; }

  // Makes this end of a connection and returns its number. Both ends give it the same name.
  int add_connection(const std::string& name, int peer);

  // Connects them all, and returns when every one of `ranks` has.
  void connect(int ranks);
  void meet(const std::string& occasion, int ranks) const;

  // Writes words of this rank's memory into the peer's, with a value that the peer receives.
  void write(int connection, size_t from, size_t to, size_t words, uint32_t value);

  // The same without telling the peer, and with no completion.
  void write_quietly(int connection, size_t from, size_t to, size_t words);

  // Wait, asleep, for the next value on a connection, or until every write has completed.
  uint32_t receive(int connection);
  void drain();

  uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  struct Address {
    ibv_gid gid;
    uint64_t memory;
    uint32_t key;
    uint32_t qpn;
  };

  struct Connection {
    std::string name;
    int peer = 0;
    ibv_qp* qp = nullptr;
    Address remote{};
    std::vector<uint32_t> received;
  };

  void post(int connection, ibv_send_wr& request, size_t from, size_t to, size_t words);
  void post_receive(int connection);
  bool poll();
  void wait();
  void leave(const std::string& name, const void* bytes, size_t size) const;
  void fetch(const std::string& name, void* bytes, size_t size) const;

  // The process ends with the workload, and the kernel then frees these.
  Settings settings_;
  std::vector<uint32_t> memory_;
  ibv_context* context_ = nullptr;
  ibv_pd* domain_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_comp_channel* events_ = nullptr;
  ibv_cq* cq_ = nullptr;
  std::vector<Connection> connections_;
  int writes_in_flight_ = 0;
  uint64_t bytes_sent_ = 0;
};

}  // namespace graylink::workload
