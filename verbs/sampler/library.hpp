#pragma once

// The functions of the real libibverbs, which the sampler finds at run time and never loads.
namespace graylink::sampler {

constexpr const char* kVerbsVersion = "IBVERBS_1.1";

// A function of the libibverbs that the program uses, or null.
void* find_verb(const char* name, const char* version);

// Says that the program has this libibverbs by a handle of its own. Returns false if the sampler is
// already bound to another copy.
bool adopt_library(void* handle);

// The next dlvsym() after the sampler's own.
using VersionedLookup = void* (*)(void*, const char*, const char*);
VersionedLookup real_dlvsym();

// The sampler's function for this version of a verb, or null.
void* wrapper_for(const char* name, const char* version);

}  // namespace graylink::sampler
