#include "verbs/tracer/hooks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <bpf/libbpf.h>
#include <sys/stat.h>

#include "base/log.hpp"

// The skeleton names the shared types without their namespace.
using graylink::tracer::Totals;  // NOLINT(misc-unused-using-decls)

#include <tracer.skel.h>

namespace graylink::tracer {
namespace {

using Role = PlannedHook::Role;
using Layer = bpf::Skeleton<tracer_bpf>;
using Link = std::unique_ptr<bpf_link, decltype(&bpf_link__destroy)>;
using Names = std::set<std::string>;

constexpr std::string_view kPrivileges = "CAP_BPF, CAP_PERFMON and CAP_SYS_ADMIN";
constexpr uint32_t kRecordingRingBytes = 32 << 20;

struct Attached {
  HookState state;
  std::optional<uint32_t> id;
  std::shared_ptr<Layer> layer;
  std::vector<Link> links;
  Fd copy;
};

Names programs_of(const Way& way) {
  Names names;
  for (const Way::Program& program : way.programs) names.insert(program.name);
  return names;
}

// Reloading a module gives its sysfs folder a new inode.
ino_t generation_of(const std::string& module) {
  struct stat status{};
  return stat(("/sys/module/" + module).c_str(), &status) == 0 ? status.st_ino : 0;
}

bpf_link* attach_program(const bpf_program* program, const Way::Program& part, Method method,
                         const std::string& function, uint64_t cookie) {
  if (!part.tracepoint.empty())
    return bpf_program__attach_tracepoint(program, "syscalls", part.tracepoint.c_str());
  if (method != Method::kprobe) return bpf_program__attach(program);
  bpf_kprobe_opts options{};
  options.sz = sizeof options;
  options.bpf_cookie = cookie;
  options.retprobe = part.name.ends_with("kretprobe");
  return bpf_program__attach_kprobe_opts(program, function.c_str(), &options);
}

}  // namespace

// Programs cannot be added to a skeleton once it is loaded, so each batch of hooks gets a layer: a
// skeleton of its own, with only their programs, that borrows the maps of the first.
class Hooks::Impl {
 public:
  explicit Impl(HookSettings settings) : settings_(std::move(settings)) {
    prepare(maps_, {});
    if (settings_.records_calls) bpf_map__set_max_entries(maps_->maps.events, kRecordingRingBytes);
    if (const int error = maps_.load()) bpf::fail(error, "create the tracer's maps", kPrivileges);
  }

  void follow_modules() {
    std::map<std::string, ino_t> generations;
    Names modules = bpf::loaded_modules();
    for (const std::string& module : modules) {
      if (!settings_.functions.empty() || known_modules().contains(module))
        generations[module] = generation_of(module);
    }
    if (generations_ == generations) return;
    if (generations_) forget_reloaded(*generations_, generations);
    generations_ = generations;

    std::vector<PlannedHook> pending = plan_hooks(modules, settings_.best, settings_.functions);
    std::erase_if(pending, [&](const PlannedHook& hook) {
      return !tried_.emplace(hook.module, hook.function).second;
    });
    while (!pending.empty()) pending = attach_all(std::move(pending));
  }

  Tables tables() const {
    const auto& maps = maps_->maps;
    return {.threads = bpf_map__fd(maps.threads),
            .open_files = bpf_map__fd(maps.open_files),
            .contexts = bpf_map__fd(maps.contexts),
            .objects = bpf_map__fd(maps.objects),
            .errors = bpf_map__fd(maps.errors),
            .verbs = bpf_map__fd(maps.verbs),
            .events = bpf_map__fd(maps.events),
            .totals = &maps_->bss->totals};
  }

  std::vector<HookState> states() const {
    std::vector<HookState> all;
    for (const Attached& it : attached_) {
      all.push_back(it.state);
      if (it.id) all.back().fired = std::span(maps_->bss->totals.fired)[*it.id];
    }
    return all;
  }

  bool sees_closing() const {
    return std::ranges::any_of(attached_, [](const Attached& it) { return it.id == kCloseHook; });
  }

  const HookState& watched(uint32_t id) const { return watched_.at(id - kFirstWatched); }

 private:
  void forget_reloaded(const std::map<std::string, ino_t>& before,
                       const std::map<std::string, ino_t>& now) {
    for (const auto& old : before) {
      if (std::ranges::count(now, old) > 0) continue;
      std::erase_if(attached_, [&](const Attached& it) { return it.state.module == old.first; });
      std::erase_if(tried_, [&](const auto& it) { return it.first == old.first; });
    }
  }

  void prepare(const Layer& layer, const Names& programs) const {
    layer->rodata->ancestor = settings_.ancestor;
    layer->rodata->records_calls = settings_.records_calls;
    layer->rodata->page_bytes = static_cast<uint32_t>(sysconf(_SC_PAGESIZE));
    bpf_program* program = nullptr;
    while ((program = bpf_object__next_program(layer->obj, program)) != nullptr)
      bpf_program__set_autoload(program, programs.contains(bpf_program__name(program)));
  }

  // Null, with error_ set, if the kernel refuses one of them.
  std::shared_ptr<Layer> load(const Names& programs) {
    auto layer = std::make_shared<Layer>();
    prepare(*layer, programs);
    bpf_map* map = nullptr;
    while ((map = bpf_object__next_map((*layer)->obj, map)) != nullptr) {
      const std::string name = bpf_map__name(map);
      if (name.find(".rodata") != std::string::npos) continue;
      bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(maps_->obj, name.c_str()));
    }
    error_ = layer->load();
    return error_ == 0 ? layer : nullptr;
  }

  // Tries each hook's first method. Returns the hooks that failed and have another method to try.
  std::vector<PlannedHook> attach_all(std::vector<PlannedHook> hooks) {
    Names all;
    for (const PlannedHook& hook : hooks) all.merge(programs_of(hook.ways.front()));
    const std::shared_ptr<Layer> shared = load(all);
    std::map<Names, std::shared_ptr<Layer>> separate;
    std::vector<PlannedHook> left;
    for (PlannedHook& hook : hooks) {
      const Names own = programs_of(hook.ways.front());
      if (!shared && !separate.contains(own)) separate[own] = load(own);
      const std::shared_ptr<Layer>& layer = shared ? shared : separate[own];
      if (layer && attach(hook, layer)) continue;
      log::debug("cannot hook {} by {}: error {}", hook.function, name_of(hook.ways.front().method),
                 error_);
      hook.ways.erase(hook.ways.begin());
      if (!hook.ways.empty()) {
        left.push_back(std::move(hook));
      } else if (hook.role == Role::entry) {
        bpf::fail(error_, "hook " + hook.function + " by fexit, a kprobe or a tracepoint",
                  kPrivileges);
      } else if (hook.is_users) {
        log::warn("the kernel does not let {} be hooked", hook.function);
      }
    }
    return left;
  }

  std::optional<uint32_t> id_of_watched(const HookState& state) {
    auto known = std::ranges::find_if(watched_, [&](const HookState& it) {
      return it.module == state.module && it.function == state.function;
    });
    if (known == watched_.end() && kFirstWatched + watched_.size() == kMaxHooks)
      return std::nullopt;
    if (known == watched_.end()) known = watched_.insert(known, state);
    return kFirstWatched + (known - watched_.begin());
  }

  bool attach(const PlannedHook& hook, const std::shared_ptr<Layer>& layer) {
    const Way& way = hook.ways.front();
    // With no program of its own, it counts on the tracepoints of write().
    if (way.programs.empty() && !has_write_tracepoints()) return true;
    Attached made{.state = {hook.module, hook.function, way.method}, .id = hook.id, .layer = layer};
    uint64_t cookie = 0;
    if (hook.role == Role::watch) {
      made.id = id_of_watched(made.state);
      if (!made.id) return false;
      cookie = uint64_t{hook.convention} << 32 | *made.id;
    }
    for (const Way::Program& part : way.programs) {
      const bpf_program* program =
          bpf_object__find_program_by_name((*layer)->obj, part.name.c_str());
      if (hook.role == Role::watch && way.method == Method::fexit && hook.described) {
        made.copy = bpf::attach_fexit_copy(program, *hook.described, cookie);
        error_ = errno;
        if (!made.copy) return false;
        continue;
      }
      made.links.emplace_back(attach_program(program, part, way.method, hook.function, cookie),
                              bpf_link__destroy);
      error_ = errno == EACCES ? EPERM : errno;  // perf's way to ask for a privilege
      if (!made.links.back()) return false;
    }
    attached_.push_back(std::move(made));
    return true;
  }

  bool has_write_tracepoints() const {
    return std::ranges::any_of(attached_, [](const Attached& it) {
      return it.state.function == "ib_uverbs_write" && it.state.method == Method::tracepoint;
    });
  }

  HookSettings settings_;
  Layer maps_;
  std::optional<std::map<std::string, ino_t>> generations_;
  std::set<std::pair<std::string, std::string>> tried_;  // by module and function
  std::vector<HookState> watched_;
  std::vector<Attached> attached_;
  int error_ = 0;
};

Hooks::Hooks(HookSettings settings) : impl_(std::make_unique<Impl>(std::move(settings))) {}

Hooks::~Hooks() = default;

void Hooks::follow_modules() {
  impl_->follow_modules();
}

Tables Hooks::tables() const {
  return impl_->tables();
}

std::vector<HookState> Hooks::states() const {
  return impl_->states();
}

bool Hooks::sees_closing() const {
  return impl_->sees_closing();
}

const HookState& Hooks::watched(uint32_t id) const {
  return impl_->watched(id);
}

}  // namespace graylink::tracer
