#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/bpf.hpp"
#include "verbs/tracer/bpf/shared.h"

// Which functions the tracer wants to hook, and the ways to do it.
namespace graylink::tracer {

// Cheapest first. Tracepoints need no BTF or symbols, but fire on every ioctl() and write().
enum class Method { fexit, kprobe, tracepoint };

std::string_view name_of(Method method);

struct Way {
  struct Program {
    std::string name;        // in tracer.bpf.c
    std::string tracepoint;  // of the syscalls, if it is for one
  };

  Method method = Method::fexit;
  std::vector<Program> programs;  // the return's comes first, so that no entry is left open
};

struct PlannedHook {
  enum class Role { entry, event, watch };

  Role role = Role::watch;
  std::string module;  // empty for the kernel itself
  std::string function;
  std::vector<Way> ways;  // to be tried in order
  std::optional<HookId> id;
  Convention convention = kNegativeOrErrorPointer;
  std::optional<bpf::Function> described;
  bool is_users = false;
};

constexpr size_t kMaxUserFunctions = 256;

// The modules that the tracer has hooks of its own for.
const std::set<std::string>& known_modules();

// Throws an Error unless it is NAME or MODULE:NAME, where NAME may have * and ?.
void check_function_pattern(const std::string& pattern);

// The hooks for the modules that are there, by methods from `best` down.
std::vector<PlannedHook> plan_hooks(const std::set<std::string>& modules, Method best,
                                    const std::vector<std::string>& patterns);

}  // namespace graylink::tracer
