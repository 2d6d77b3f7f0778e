#pragma once

// The functions of the real libibverbs. The sampler looks them up at run time, and never loads the
// library itself.
namespace graylink::sampler {

constexpr const char* kVerbsVersion = "IBVERBS_1.1";

// A function of the libibverbs that the program uses, or null.
void* find_verb(const char* name, const char* version);

// Binds the sampler to the libibverbs that the program opened with this handle. Returns false if it
// is already bound to another copy.
bool adopt_library(void* handle);

// The next dlvsym() after the sampler's own.
using VersionedLookup = void* (*)(void*, const char*, const char*);
VersionedLookup real_dlvsym();

// The sampler's function for this version of a verb, or null.
void* wrapper_for(const char* name, const char* version);

}  // namespace graylink::sampler
