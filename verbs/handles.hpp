#pragma once

#include <memory>

#include <infiniband/verbs.h>

#include "base/os_error.hpp"

// Move-only owners of verbs objects.
namespace graylink::verbs {

struct Release {
  void operator()(ibv_device** list) const { ibv_free_device_list(list); }
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
  void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// Throws unless `code`, an errno value from a verb, is 0.
inline void require(int code, std::string_view action, std::string_view device) {
  if (code == 0) return;
  throw OsError(code, fmt::format("{} on {}", action, device),
                code == ENOMEM || code == EPERM
                    ? "raise the limit on locked memory (ulimit -l) or grant CAP_IPC_LOCK"
                    : "read the kernel's log for the driver's reason");
}

// Takes ownership of a new object, or throws with the reason that there is none.
template <class T>
Owned<T> own(T* object, std::string_view action, std::string_view device) {
  if (object == nullptr) require(errno != 0 ? errno : EIO, action, device);
  return Owned<T>(object);
}

}  // namespace graylink::verbs
