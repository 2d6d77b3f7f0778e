#pragma once

#include "verbs/sampler/state.hpp"

// What runs on each post and poll. It takes no lock, allocates nothing and makes no system call.
namespace graylink::sampler {

// These interpose the sampler between the program and its provider. They are idempotent.
void hook(ibv_context& context, Device& device);
void hook(ibv_cq_ex& cq, Cq& state);
void hook(ibv_qp_ex& qp, Qp& state);
void unhook(ibv_qp_ex& qp, const Qp& state);

// Gives up the post that is being timed, if there is one.
void abandon_timing(Qp& qp);

// Records that a thread slept on the CQ's completion channel, which counts as network time.
void waited(Cq& cq, Device& device, uint64_t from_ns, uint64_t to_ns);

// Replaces a function in a provider's table, and keeps the one that was there.
template <class Function>
void replace(Function*& entry, Function* ours, Function*& kept) {
  if (entry == nullptr || entry == ours) return;
  store(kept, entry);
  store(entry, ours, std::memory_order_release);
}

}  // namespace graylink::sampler
