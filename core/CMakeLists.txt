add_library(graylink_core STATIC)
graylink_folders(graylink_core util topology topology/formats topology/merge records evidence
  inference findings findings/sources findings/causes findings/passes report planning .)
target_link_libraries(graylink_core PUBLIC
  absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::node_hash_map absl::strings
  fmt::fmt nlohmann_json::nlohmann_json simdjson::simdjson
  PRIVATE absl::time PkgConfig::cgraph Threads::Threads yaml-cpp)

# A square root that may set errno cannot be vectorised. GCC 12 takes the unused room of an empty
# Route for a value that is read.
target_compile_options(graylink_core PRIVATE -fno-math-errno -Wno-maybe-uninitialized)

# Unoptimised, the inner loops of inference make the tests take minutes.
set_source_files_properties(${PROJECT_BINARY_DIR}/units/core/inference/UnifiedSource.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1>)
