#include "xdp/drop_counter.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <map>
#include <span>

#include <absl/strings/strip.h>
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <drops.skel.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "base/bpf.hpp"
#include "xdp/shared/drop.h"

namespace graylink::xdp {
namespace {

constexpr std::string_view kDropPrivileges = "CAP_BPF and CAP_PERFMON";
constexpr std::string_view kNoReason = "NOT_SPECIFIED";

using Btf = std::unique_ptr<btf, decltype(&btf__free)>;
using ReasonNames = std::map<uint32_t, std::string>;

void add_reasons(const btf* types, const char* enumeration, ReasonNames& names) {
  const int id = btf__find_by_name_kind(types, enumeration, BTF_KIND_ENUM);
  if (id < 0) return;
  const btf_type* type = btf__type_by_id(types, id);
  for (const struct btf_enum& member : std::span(btf_enum(type), btf_vlen(type))) {
    const char* name = btf__name_by_offset(types, member.name_off);
    names.try_emplace(member.val, absl::StripPrefix(name, "SKB_DROP_REASON_"));
  }
}

// Drop reasons are renumbered between kernels, so their names come from the running kernel's BTF.
ReasonNames read_reason_names() {
  bpf::route_messages();
  const Btf kernel(btf__load_vmlinux_btf(), btf__free);
  if (!kernel) bpf::fail(errno, "read the kernel's BTF", kDropPrivileges);
  ReasonNames names;
  add_reasons(kernel.get(), "skb_drop_reason", names);
  if (const Btf ovs(btf__load_module_btf("openvswitch", kernel.get()), btf__free); ovs) {
    add_reasons(ovs.get(), "ovs_drop_reason", names);
  }
  return names;
}

std::string text_of(std::span<const char> field) {
  return {field.data(), strnlen(field.data(), field.size())};
}

// Splits "function.constprop.0 [module]".
Drop locate(const std::string& symbol) {
  const size_t bracket = symbol.find(" [");
  const std::string module = bracket == std::string::npos ? "" : symbol.substr(bracket + 2);
  return {.function = symbol.substr(0, symbol.find_first_of(". ")),
          .module = module.substr(0, module.find(']'))};
}

bool was_delivered(const Drop& drop) {
  // rxe_rcv() and rxe_udp_encap_recv() drop packets. These functions only free packets that they
  // have processed.
  constexpr std::array kRxeConsumers{"rxe_responder", "rxe_receiver", "rxe_completer", "free_pkt"};
  constexpr std::array kCaptures{"packet_rcv", "tpacket_rcv"};
  const auto is_among = [&](const auto& functions) {
    return std::ranges::find(functions, drop.function) != functions.end();
  };
  return drop.module == "rdma_rxe" ? is_among(kRxeConsumers) : is_among(kCaptures);
}

// "NAME:" for each namespace that `ip netns` knows, by its inode, but not for this process's own.
std::map<uint64_t, std::string> namespace_prefixes() {
  std::map<uint64_t, std::string> prefixes;
  std::error_code ignored;
  struct stat status{};
  for (const auto& entry : std::filesystem::directory_iterator("/run/netns", ignored)) {
    if (stat(entry.path().c_str(), &status) == 0)
      prefixes[status.st_ino] = entry.path().filename().string() + ":";
  }
  if (stat("/proc/self/ns/net", &status) == 0) prefixes.erase(status.st_ino);
  return prefixes;
}

}  // namespace

struct DropCounter::Tracer {
  ReasonNames reasons = read_reason_names();
  bpf::Skeleton<drops_bpf> program;

  std::string name_of(uint32_t reason) const {
    if (reasons.empty()) return std::string(kNoReason);
    const auto known = reasons.find(reason);
    return known != reasons.end() ? known->second : fmt::format("REASON_{:#x}", reason);
  }
};

DropCounter::DropCounter() : tracer_(std::make_unique<Tracer>()) {
  tracer_->program->rodata->has_reasons = !tracer_->reasons.empty();
  if (const int error = tracer_->program.load()) {
    bpf::fail(error, "load the drop tracer", kDropPrivileges);
  }
  if (const int error = tracer_->program.attach()) {
    bpf::fail(error, "attach to the kfree_skb tracepoint", kDropPrivileges);
  }
}

DropCounter::~DropCounter() = default;

DropReport DropCounter::report() const {
  DropReport report{.overflows = tracer_->program->bss->overflows};
  std::map<std::pair<std::string, std::string>, Drop> drops;
  std::map<uint64_t, std::string> prefixes = namespace_prefixes();
  const int sites = bpf_map__fd(tracer_->program->maps.sites);
  DropSite site{};
  for (const DropSite* previous = nullptr; bpf_map_get_next_key(sites, previous, &site) == 0;
       previous = &site) {
    DropTally tally{};
    if (bpf_map_lookup_elem(sites, &site, &tally) != 0) continue;
    Drop found = locate(text_of(tally.symbol));
    found.reason = tracer_->name_of(site.reason);
    if (was_delivered(found)) {
      report.consumed += tally.packets;
      continue;
    }
    Drop& drop = drops.try_emplace({found.function, found.reason}, found).first->second;
    drop.packets += tally.packets;
    if (site.interface[0] != '\0')
      drop.interfaces.insert(prefixes[site.network] + text_of(site.interface));
  }
  for (auto& [key, drop] : drops) report.drops.push_back(std::move(drop));
  std::ranges::stable_sort(report.drops, std::greater(), &Drop::packets);
  return report;
}

}  // namespace graylink::xdp
