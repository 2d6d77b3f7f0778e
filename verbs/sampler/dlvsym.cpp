// NCCL loads libibverbs with dlopen() and looks each verb up in that handle, which bypasses
// LD_PRELOAD. So the lookup is wrapped too.
#include <dlfcn.h>

#include "verbs/sampler/library.hpp"

namespace graylink::sampler {
namespace {

[[gnu::noinline]] void* substitute(void* handle, const char* name, const char* version) {
  if (handle == RTLD_NEXT || handle == RTLD_DEFAULT) return nullptr;
  void* wrapper = wrapper_for(name, version);
  // The last lookup also leaves dlerror() as a successful one would.
  return wrapper != nullptr && adopt_library(handle) && real_dlvsym()(handle, name, version)
             ? wrapper
             : nullptr;
}

}  // namespace
}  // namespace graylink::sampler

// RTLD_NEXT is relative to the return address, so the last call here has to be a jump. The build
// always optimises this file, and a test holds it to that.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] void* dlvsym(void* handle, const char* name,
                                                       const char* version) noexcept {
  if (void* wrapper = graylink::sampler::substitute(handle, name, version)) return wrapper;
  return graylink::sampler::real_dlvsym()(handle, name, version);
}
