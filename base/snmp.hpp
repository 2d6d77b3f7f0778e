#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Reads tables by SNMP v2c or v3, through net-snmp. It uses none of that library's files.
namespace graylink::snmp {

// With a user it is v3, at the level that its passwords allow.
struct Target {
  std::string address;  // HOST, HOST:PORT or [IPV6]:PORT
  std::string community;
  std::string user;
  std::string auth = "SHA";
  std::string auth_password;
  std::string privacy = "AES";
  std::string privacy_password;
  std::string context;
  std::chrono::milliseconds timeout{2000};  // of one request
  int retries = 1;
};

// What is wrong with a target, and the remedy; empty if it is valid. It never includes a secret.
std::string problem_with(const Target& target);

struct Value {
  std::optional<uint64_t> number;
  std::string text;
};

using Column = std::map<uint32_t, Value>;  // by index, which is 0 for a scalar

// A call blocks only its own thread, and each thread may have a client.
class Client {
 public:
  static constexpr size_t kMaxRows = 65'536;
  static constexpr std::chrono::seconds kTimeLimit{120};

  explicit Client(Target target);
  ~Client();

  // The columns with these dotted OIDs, with their numbers summed over any second index. One that
  // the agent lacks is empty. Throws std::runtime_error, worded "what; remedy".
  std::vector<Column> walk(std::span<const std::string_view> oids);

 private:
  struct Settings;
  std::unique_ptr<Settings> settings_;
};

}  // namespace graylink::snmp
