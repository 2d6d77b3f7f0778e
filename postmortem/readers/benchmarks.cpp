// The results of nccl-tests and perftest.
#include <array>
#include <set>

#include <fmt/format.h>

#include "core/util/document.hpp"
#include "core/util/text.hpp"
#include "postmortem/readers/reader.hpp"

namespace graylink::postmortem {
namespace {

// perftest prints a GID's 16 bytes in decimal.
std::string address_of_gid(std::string_view text) {
  std::string hexadecimal;
  for (size_t i = 0; !text.empty(); ++i) {
    const unsigned byte = Scanner(take_until(text, ":")).whole().value_or(0);
    hexadecimal += fmt::format("{}{:02x}", i > 0 && i % 2 == 0 ? ":" : "", byte);
  }
  return canonical_ip(hexadecimal).value_or("");
}

double gbps_in(const std::string& unit) {
  if (lower(unit) == "gb") return 1;
  return 8e-9 * (1 << 20);  // its MB are MiB
}

class BenchmarkReader final : public Reader {
 public:
  using Reader::Reader;

  std::span<const Wording> wordings() const override {
    static constexpr auto kWordings = std::to_array<Wording>({
        {kCollective, R"(# Collective test starting: (?P<name>\w+))"},
        {kRank, R"(# Rank {rank} (?:Group \d+ )?Pid \d+ on {host} device)"},
        {kRow,
         R"(\b(?P<bytes>\d+) \d+ (?:float|half|double|u?int|bfloat|f8e)\w* (?:(?P<op>[a-z]+) )?(?:-?\d+ )?[\d.e+]+ [\d.]+ (?P<rate>\d+\.\d+) (?:[\de+-]+|N/A)\s)"},
        {kAverage, R"(Avg bus bandwidth~:~(?P<rate>[\d.]+))"},
        {kTitle,
         R"((?P<name>(?:RDMA_Write|RDMA_Read|Send|Atomic \w+)(?:_imm)? (?:Bidirectional |Post List )*(?:BW|Latency)) Test)"},
        {kDevice, R"(Dual-port~: \w+ Device~: {device})"},
        {kEnd, R"((?P<end>local|remote) address: LID (?:0x)?(?P<lid>[0-9a-f]+) QPN)"},
        {kGid, R"(\bGID: (?P<gid>(?:\d+:){15}\d+))"},
        {kUnit, R"(BW average\[(?P<unit>\w+)/sec\])"},
        {kResult,
         R"((?:^|[:\]>]\s)~(?P<bytes>\d+) \d+ \d+\.\d+ (?P<rate>\d+\.\d+) \d+\.\d\d\d\d\d\d\b)"},
        {kFailure, R"(Failed status (?P<status>\d+): wr_id)"},
    });
    return kWordings;
  }

  bool take(const Line& line) override {
    source_ = fmt::format("{}:{}", account().files.back().name, line.number);
    return line.meaning <= kAverage ? take_collective(line) : take_pair(line);
  }

  void end_file() override {
    end_collective(std::nullopt);
    for (auto& [host, pair] : std::exchange(pairs_, {})) end_pair(pair);
  }

 private:
  enum : int {
    kCollective,
    kRank,
    kRow,
    kAverage,
    kTitle,
    kDevice,
    kEnd,
    kGid,
    kUnit,
    kResult,
    kFailure
  };

  // A run is judged by its largest messages, since small ones measure latency.
  struct Best {
    uint64_t bytes = 0;
    double gbps = 0;

    void offer(const Line& line, double scale) {
      const uint64_t size = line.match.number<uint64_t>("bytes").value_or(0);
      if (size >= bytes) *this = {size, scale * line.match.number<double>("rate").value_or(0)};
    }
  };

  struct Pair {
    std::string name = "perftest";
    Run::End local;
    Run::End remote;
    bool is_at_remote = false;
    double scale = 0;  // to Gb/s
    Best best;
  };

  bool take_collective(const Line& line) {
    if (line.meaning == kCollective || (line.meaning == kRank && best_.bytes > 0))
      end_collective(std::nullopt);
    if (line.meaning == kCollective) name_ = line.field("name");
    if (line.meaning == kRank) hosts_.insert({.host = line.field("host")});
    if (line.meaning == kRow) best_.offer(line, 8);
    if (line.meaning == kAverage) end_collective(line.match.number<double>("rate"));
    return true;
  }

  void end_collective(std::optional<double> average) {
    const Best best = std::exchange(best_, {});
    const std::set<Run::End> hosts = std::exchange(hosts_, {});
    const std::string name = std::exchange(name_, "nccl-tests");
    if (best.bytes == 0 && !average) return;
    account().runs.push_back(
        {best.bytes > 0 ? fmt::format("{} at {}", name, count_of(best.bytes, "byte")) : name,
         true,
         {hosts.begin(), hosts.end()},
         best.bytes > 0 ? best.gbps : 8 * average.value_or(0),
         source_});
  }

  bool take_pair(const Line& line) {
    if (line.meaning == kResult && !pairs_.contains(line.origin.host)) return false;
    Pair& pair = pairs_[line.origin.host];
    const bool begins = line.meaning == kTitle || (line.meaning < kUnit && pair.best.bytes > 0);
    if (begins) end_pair(pair);
    pair.local.host = line.origin.host;
    if (line.meaning == kEnd) pair.is_at_remote = lower(line.field("end")) == "remote";
    Run::End& end = pair.is_at_remote ? pair.remote : pair.local;
    switch (line.meaning) {
      case kTitle:
        pair.name = line.field("name");
        break;
      case kDevice:
        pair.local.device = line.field("device");
        break;
      case kEnd:
        if (const auto lid = std::strtoul(line.field("lid").c_str(), nullptr, 16); lid != 0)
          end.address = fmt::format("LID {}", lid);
        break;
      case kGid:
        if (end.address.empty()) end.address = address_of_gid(line.field("gid"));
        break;
      case kUnit:
        pair.scale = gbps_in(line.field("unit"));
        break;
      case kResult:
        if (pair.scale > 0) pair.best.offer(line, pair.scale);
        break;
      default:
        take_failure(line, pair);
    }
    return true;
  }

  void take_failure(const Line& line, Pair& pair) {
    Event event = line.event(Event::What::failed_completion);
    event.set_status(line.match.number<uint32_t>("status").value_or(0));
    event.device = pair.local.device;
    event.address = pair.local.address;
    event.peer_nic = pair.remote.address;
    account().add(std::move(event));
    pair.best = {};
  }

  void end_pair(Pair& ended) {
    const Pair pair = std::exchange(ended, {});
    if (!pair.local.host.empty() && !pair.local.address.empty())
      account().hosts[pair.local.address] = pair.local.host;
    if (pair.best.bytes == 0) return;
    account().runs.push_back({fmt::format("{} at {}", pair.name, count_of(pair.best.bytes, "byte")),
                              false,
                              {pair.local, pair.remote},
                              pair.best.gbps,
                              source_});
  }

  std::string source_;
  std::string name_ = "nccl-tests";
  std::set<Run::End> hosts_;
  Best best_;
  std::map<std::string, Pair> pairs_;  // by host, as pdsh mixes their lines
};

}  // namespace

std::unique_ptr<Reader> benchmark_reader(Account& account) {
  return std::make_unique<BenchmarkReader>(account);
}

}  // namespace graylink::postmortem
