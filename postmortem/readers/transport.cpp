// What NCCL, UCX, libfabric, Gloo and MPI say of their NICs and connections.
#include <array>

#include "core/util/text.hpp"
#include "postmortem/readers/reader.hpp"

namespace graylink::postmortem {
namespace {

// A link-local GID is made from a GUID or a MAC address, and no topology lists it.
std::string routable(std::string_view word) {
  const std::string ip = canonical_ip(word.substr(0, word.find('%'))).value_or("");
  return ip.starts_with("fe80:") || ip == "::" ? "" : ip;
}

void take_far_end(std::string_view text, Event& event) {
  static const Pattern kPeer(
      R"((?:(?:from|remote|by) peer|Peer host id:) \[?(?P<it>[\w.:-]*[\w])(?:[<\]%),]|\s|$))");
  static const Pattern kGid(R"(\b(?:remoteGids?|[dr]gid=?)~(?P<it>{address}))");
  static const Pattern kLid(R"(\b[dr]lid[=\s](?P<it>[1-9]\d*))");
  if (const std::string peer = kPeer(text); !peer.empty()) event.peer = name_key(peer);
  event.peer_nic = routable(kGid(text));
  if (const std::string lid = kLid(text); event.peer_nic.empty() && !lid.empty())
    event.peer_nic = "LID " + lid;
}

class TransportReader final : public Reader {
 public:
  using Reader::Reader;

  std::span<const Wording> wordings() const override {
    using enum Event::What;
    static constexpr auto kWordings = std::to_array<Wording>({
        {kCompletion,
         R"(Got completion (?:from peer \S+ )?with (?:status=(?:\w+\()?|error )(?P<status>\d+))"},
        {link_down, R"(async (?:fatal )?event[^:]*:~(?P<why>port (?:\d+ )?(?:error|down)))"},
        {link_up, R"(async event[^:]*:~port (?:\d+ )?(?:is now )?active)"},
        {fatal_error,
         R"(async (?:fatal )?event[^:]*:~(?P<why>local catastrophic error|device fatal))"},
        {fatal_error, R"((?P<why>IBV_EVENT_DEVICE_FATAL))"},
        {link_down, R"((?P<why>IBV_EVENT_PORT_ERR))"},
        {failed_completion,
         R"(async (?:fatal )?event[^:]*:~(?P<why>[\w\s]*(?:work queue|CQ)[\w\s]* error))"},
        {timeout,
         R"(transport retry count(?:er)? exceeded|\bRETRY EXCEEDED ERROR status number 12|IBV_WC_RETRY_EXC_ERR)"},
        {timeout, R"(Unresponsive receiver|Unreachable remote|Endpoint timeout)"},
        {flush, R"(Work Request Flushed|\bWR flushed|IBV_WC_WR_FLUSH_ERR)"},
        {failed_completion, R"((?P<why>RNR retry count(?:er)? exceeded))"},
        {failed_completion, R"((?P<why>(?:Local|Remote) [\w\s]+) on \w+:\d+\S* \(synd)"},
        {failed_completion,
         R"(NET/OFI .*completed with error.*?(?:Error: -?\d+ \(|strerror: )(?P<why>[^),]+))"},
        {kRequest, R"(\bQP 0x[0-9a-f]+ wqe\[)"},
        {peer_closed,
         R"(Connection (?:closed|reset) by (?:remote )?peer|remote process exited|ncclRemoteError)"},
        {bad_setup,
         R"((?P<why>ibv_(?:modify_qp|reg_mr|create_qp|create_cq)\w*(?:\(\))? failed[\w\s:]*))"},
        {on_sockets, R"(NCCL INFO Using network Socket)"},
        {kSocket, R"((?:Bootstrap~: Using|; OOB) [^\s:]+:(?P<address>{address}))"},
    });
    return kWordings;
  }

  bool take(const Line& line) override {
    const std::pair process{line.origin.host, line.origin.pid};
    if (line.meaning == kSocket) {
      const std::string address = routable(line.field("address"));
      if (!address.empty() && !process.first.empty()) account().hosts[address] = process.first;
    } else if (auto held = held_.extract(process); line.meaning == kRequest) {
      if (!held) return false;
      take_far_end(line.text, held.mapped());
      account().add(std::move(held.mapped()));
    } else {
      if (held) account().add(std::move(held.mapped()));
      take_event(line, process);
    }
    return true;
  }

  void end_file() override {
    for (auto& [process, event] : std::exchange(held_, {})) account().add(std::move(event));
  }

 private:
  static constexpr int kCompletion = -1;
  static constexpr int kRequest = -2;  // UCX's second line, which has the peer
  static constexpr int kSocket = -3;
  using Process = std::pair<std::string, uint32_t>;

  void take_event(const Line& line, const Process& process) {
    static const Pattern kDevice(
        R"((?:\bhca |NET/IB~:~|\bon (?:dev )?)(?P<it>(?:mlx|bnxt|irdma|ionic|rdmap|roce|ib|rxe|efa)[\w.]*))");
    static const Pattern kOwnGid(R"(\b(?:localGid|sgid=?)~(?P<it>{address}))");
    static const Pattern kOwnId(R"((?:My|Local) host id: (?P<it>i-\w+))");
    Event event = line.event(static_cast<Event::What>(std::max(line.meaning, 0)));
    if (line.meaning == kCompletion) {
      event.set_status(line.match.number<uint32_t>("status").value_or(0));
      if (event.status == 0) return;
    } else if (event.what == Event::What::timeout) {
      event.set_status(Event::kRetriesExceeded);
    }
    event.detail = line.field("why");
    event.device = kDevice(line.text);
    event.address = routable(kOwnGid(line.text));
    take_far_end(line.text, event);
    if (const std::string id = kOwnId(line.text); !id.empty()) {
      if (event.origin.host.empty()) event.origin.host = id;
      account().hosts[id] = event.origin.host;
    }
    if (!event.address.empty() && !event.origin.host.empty())
      account().hosts[event.address] = event.origin.host;
    if (line.text.find("(synd") != std::string_view::npos) {
      held_[process] = std::move(event);
    } else {
      account().add(std::move(event));
    }
  }

  std::map<Process, Event> held_;
};

}  // namespace

std::unique_ptr<Reader> transport_reader(Account& account) {
  return std::make_unique<TransportReader>(account);
}

}  // namespace graylink::postmortem
