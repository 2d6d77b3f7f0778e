#include "verbs/tracer/hook_plan.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>

#include <fnmatch.h>

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::tracer {
namespace {

namespace fs = std::filesystem;
using Role = PlannedHook::Role;

struct EntryPoint {
  const char* module;
  const char* function;
  const char* programs;  // how their names begin
  const char* syscall;
};

constexpr std::array kEntryPoints{
    EntryPoint{"ib_uverbs", "ib_uverbs_ioctl", "ioctl", "ioctl"},
    EntryPoint{"ib_uverbs", "ib_uverbs_write", "write", "write"},
    EntryPoint{"rdma_ucm", "ucma_write", "cm", nullptr}};  // write()'s tracepoints see it too

struct EventHook {
  const char* module;
  const char* function;
  HookId id;
  const char* fentry;
  const char* kprobe;
};

// ib_uverbs_async_handler would seem to see all events, but its callers go to a split copy of it.
constexpr std::array kEventHooks{
    EventHook{"ib_uverbs", "ib_uverbs_close", kCloseHook, "close_fentry", "close_kprobe"},
    EventHook{"ib_uverbs", "ib_uverbs_remove_one", kRemoveHook, "device_removed"},
    EventHook{"ib_uverbs", "ib_uverbs_qp_event_handler", kQpEventHook, "qp_event"},
    EventHook{"ib_uverbs", "ib_uverbs_cq_event_handler", kCqEventHook, "cq_event"},
    EventHook{"ib_core", "ib_dispatch_event", kDeviceEventHook, "device_event"},
    EventHook{"ib_core", "del_gid", kGidHook, "gid_deleted"},
    EventHook{"rdma_rxe", "rxe_qp_error", kRxeErrorHook, "rxe_gives_up"}};

struct Watch {
  const char* module;
  const char* function;
  Convention convention = kNegativeInt;
};

// A hook slows every call of its function, so none of these is on the data path.
constexpr std::array kWatches{Watch{"ib_uverbs", "ib_umem_get", kErrorPointer},
                              Watch{"ib_uverbs", "uverbs_free_pd"},
                              Watch{"ib_uverbs", "uverbs_free_cq"},
                              Watch{"ib_core", "ib_modify_qp_with_udata"},
                              Watch{"ib_core", "ib_modify_qp_is_ok", kFalse},
                              Watch{"rdma_cm", "rdma_bind_addr"},
                              Watch{"rdma_rxe", "rxe_create_cq"},
                              Watch{"rdma_rxe", "rxe_create_qp"},
                              Watch{"rdma_rxe", "rxe_modify_qp"},
                              Watch{"rdma_rxe", "rxe_reg_user_mr", kErrorPointer},
                              Watch{"mlx5_ib", "mlx5_ib_alloc_ucontext"},
                              Watch{"mlx5_ib", "mlx5_ib_alloc_pd"},
                              Watch{"mlx5_ib", "mlx5_ib_create_cq"},
                              Watch{"mlx5_ib", "mlx5_ib_destroy_cq"},
                              Watch{"mlx5_ib", "mlx5_ib_create_qp"},
                              Watch{"mlx5_ib", "mlx5_ib_modify_qp"},
                              Watch{"mlx5_ib", "mlx5_ib_destroy_qp"},
                              Watch{"mlx5_ib", "mlx5_ib_reg_user_mr", kErrorPointer},
                              Watch{"mlx5_ib", "mlx5_ib_reg_user_mr_dmabuf", kErrorPointer},
                              Watch{"mlx5_ib", "mlx5_ib_dereg_mr"},
                              Watch{"bnxt_re", "bnxt_re_create_cq"},
                              Watch{"bnxt_re", "bnxt_re_create_qp"},
                              Watch{"bnxt_re", "bnxt_re_modify_qp"},
                              Watch{"bnxt_re", "bnxt_re_reg_user_mr", kErrorPointer},
                              Watch{"efa", "efa_create_cq"},
                              Watch{"efa", "efa_create_qp"},
                              Watch{"efa", "efa_modify_qp"},
                              Watch{"efa", "efa_reg_mr", kErrorPointer}};

constexpr const char* kFirmwareModule = "mlx5_core";

std::optional<Convention> convention_of(const bpf::Function& function) {
  switch (function.returns) {
    case bpf::Function::Returns::boolean:
      return kFalse;
    case bpf::Function::Returns::integer:
      return kNegativeInt;
    case bpf::Function::Returns::pointer:
      return kErrorPointer;
    default:
      return std::nullopt;
  }
}

// The functions of every module, for those that have no BTF. The names need no privilege.
std::multimap<std::string, std::string> module_symbols() {
  std::multimap<std::string, std::string> symbols;
  std::ifstream list("/proc/kallsyms");
  for (std::string line; std::getline(list, line);) {
    const size_t type = line.find(' ') + 1;
    const size_t tab = line.find("\t[");
    if (tab == std::string::npos || std::tolower(line[type]) != 't') continue;
    const std::string name = line.substr(type + 2, tab - type - 2);
    if (name.starts_with("__pfx_") || name.find(".cold") != std::string::npos) continue;
    symbols.emplace(line.substr(tab + 2, line.size() - tab - 3), name);
  }
  return symbols;
}

class Planner {
 public:
  Planner(const std::set<std::string>& modules, Method best)
      : modules_(modules),
        best_(best),
        is_built_in_(!modules.contains("ib_core") && fs::exists("/sys/class/infiniband")) {}

  void add_own() {
    for (const EntryPoint& it : kEntryPoints) {
      const std::string stem = it.programs;
      std::vector<Way> ways{{Method::fexit, {{stem + "_fexit"}, {stem + "_fentry"}}},
                            {Method::kprobe, {{"call_kretprobe"}, {stem + "_kprobe"}}},
                            {Method::tracepoint}};
      if (it.syscall != nullptr) {
        const std::string call = it.syscall;
        ways.back().programs = {{"syscall_exit", "sys_exit_" + call},
                                {stem + "_syscall", "sys_enter_" + call}};
      }
      add({Role::entry, it.module, it.function, ways});
    }
    for (const EventHook& it : kEventHooks) {
      std::vector<Way> ways{{Method::fexit, {{it.fentry}}}};
      if (it.kprobe != nullptr) ways.push_back({Method::kprobe, {{it.kprobe}}});
      add({Role::event, it.module, it.function, ways, it.id});
    }
    if (modules_.contains(kFirmwareModule)) {
      const Way way{Method::tracepoint, {{"firmware_failed"}}};
      hooks_.push_back({Role::event, kFirmwareModule, "mlx5_cmd", {way}, kFirmwareHook});
    }
    for (const Watch& it : kWatches) add(watch(it.module, it.function, it.convention));
  }

  // Without a module, a pattern covers the RDMA modules, and a plain name the kernel as well.
  void add_users(const std::string& pattern) {
    const size_t colon = pattern.find(':');
    const std::string name = colon == std::string::npos ? pattern : pattern.substr(colon + 1);
    const size_t before = users_;
    if (colon != std::string::npos) {
      add_matches(pattern.substr(0, colon), name);
    } else {
      for (const std::string& module : modules_) {
        if (known_modules().contains(module) || fs::exists("/sys/module/ib_core/holders/" + module))
          add_matches(module, name);
      }
      if (users_ == before && (is_built_in_ || name.find_first_of("*?") == std::string::npos))
        add_matches("", name);
    }
    if (users_ > kMaxUserFunctions) {
      throw Error("--function {} makes more than {} functions to watch; give a narrower pattern",
                  quote(pattern), kMaxUserFunctions);
    }
    if (users_ == before) {
      log::warn("--function {} matches no function that returns a result, so far", quote(pattern));
    }
  }

  std::vector<PlannedHook> take() { return std::move(hooks_); }

 private:
  static PlannedHook watch(const std::string& module, const std::string& function,
                           Convention convention) {
    PlannedHook hook{Role::watch, module, function};
    hook.ways = {{Method::fexit, {{"watch_fexit"}}}, {Method::kprobe, {{"watch_kretprobe"}}}};
    hook.convention = convention;
    return hook;
  }

  void add(PlannedHook hook) {
    const bool is_loaded = modules_.contains(hook.module);
    if (!hook.described && (is_loaded || is_built_in_)) {
      const auto found = types_.match(is_loaded ? hook.module : "", hook.function);
      if (!found.empty()) hook.described = found.front();
    }
    if (!is_loaded && !hook.described) return;
    std::erase_if(hook.ways, [&](const Way& way) {
      return way.method < best_ || (way.method == Method::fexit && !hook.described);
    });
    if (!hook.ways.empty()) hooks_.push_back(std::move(hook));
  }

  void add_match(PlannedHook hook) {
    hook.is_users = true;
    ++users_;
    add(std::move(hook));
  }

  void add_matches(const std::string& module, const std::string& pattern) {
    if (!module.empty() && !modules_.contains(module)) return;
    for (const bpf::Function& function : types_.match(module, pattern)) {
      const auto convention = convention_of(function);
      if (!convention) continue;
      PlannedHook hook = watch(module, function.name, *convention);
      hook.described = function;
      add_match(std::move(hook));
    }
    if (types_.describes(module)) return;
    if (symbols_.empty()) symbols_ = module_symbols();
    for (auto [it, end] = symbols_.equal_range(module); it != end; ++it) {
      if (fnmatch(pattern.c_str(), it->second.c_str(), 0) == 0)
        add_match(watch(module, it->second, kNegativeOrErrorPointer));
    }
  }

  const std::set<std::string>& modules_;
  Method best_;
  bool is_built_in_;
  bpf::KernelTypes types_;
  std::multimap<std::string, std::string> symbols_;
  std::vector<PlannedHook> hooks_;
  size_t users_ = 0;
};

}  // namespace

std::string_view name_of(Method method) {
  constexpr std::array<std::string_view, 3> kNames{"fexit", "kprobe", "tracepoint"};
  return kNames.at(static_cast<size_t>(method));
}

const std::set<std::string>& known_modules() {
  static const std::set<std::string> modules = [] {
    std::set<std::string> all{kFirmwareModule};
    for (const EntryPoint& it : kEntryPoints) all.insert(it.module);
    for (const Watch& it : kWatches) all.insert(it.module);
    return all;
  }();
  return modules;
}

void check_function_pattern(const std::string& pattern) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_.:*?").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (pattern.empty() || pattern.starts_with(':') || pattern.ends_with(':') ||
      std::ranges::count(pattern, ':') > 1 || !std::ranges::all_of(pattern, is_allowed)) {
    throw Error("--function cannot be {}; give a name or a pattern, such as 'mlx5_ib:*_qp*'",
                quote(pattern));
  }
}

std::vector<PlannedHook> plan_hooks(const std::set<std::string>& modules, Method best,
                                    const std::vector<std::string>& patterns) {
  Planner planner(modules, best);
  planner.add_own();
  for (const std::string& pattern : patterns) planner.add_users(pattern);
  return planner.take();
}

}  // namespace graylink::tracer
