#include "verbs/sampler/library.hpp"

#include <dlfcn.h>

#include "verbs/sampler/atomics.hpp"

// glibc 2.34 gave these new versions. The old ones let the sampler load on older hosts.
#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
#endif
#ifdef OLDEST_GLIBC
asm(".symver dlsym,dlsym@" OLDEST_GLIBC);
asm(".symver dlopen,dlopen@" OLDEST_GLIBC);
asm(".symver dladdr,dladdr@" OLDEST_GLIBC);
#endif

namespace graylink::sampler {
namespace {

void* library = nullptr;

}  // namespace

VersionedLookup real_dlvsym() {
  static VersionedLookup known = nullptr;
  if (load(known) == nullptr)
    store(known, reinterpret_cast<VersionedLookup>(dlsym(RTLD_NEXT, "dlvsym")));
  return load(known);
}

void* find_verb(const char* name, const char* version) {
  // Another preloaded library may come next, and must not be passed over.
  if (load(library) == nullptr) {
    if (void* next = dlsym(RTLD_NEXT, name)) return next;
    // libibverbs was loaded with RTLD_LOCAL, as by a Python extension.
    change(library, nullptr, dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD));
  }
  void* handle = load(library);
  return handle != nullptr ? real_dlvsym()(handle, name, version) : nullptr;
}

bool adopt_library(void* handle) {
  void* theirs = real_dlvsym()(handle, "ibv_open_device", kVerbsVersion);
  Dl_info own{};
  Dl_info other{};
  if (theirs == nullptr || dladdr(static_cast<void*>(&library), &own) == 0 ||
      dladdr(theirs, &other) == 0 || own.dli_fbase == other.dli_fbase) {
    return false;
  }
  if (void* ours = find_verb("ibv_open_device", kVerbsVersion)) return ours == theirs;
  // A handle of the sampler's own, which the program's dlclose() leaves valid.
  return change(library, nullptr, dlopen(other.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) &&
         load(library) != nullptr;
}

}  // namespace graylink::sampler
