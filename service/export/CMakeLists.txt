pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

graylink_schema(graylink_otlp otlp.proto)

add_library(graylink_export STATIC)
graylink_folders(graylink_export .)
target_link_libraries(graylink_export PUBLIC graylink_base graylink_core graylink_counters PkgConfig::prometheus
                      PRIVATE graylink_http graylink_otlp Threads::Threads)
target_compile_definitions(graylink_export PRIVATE GRAYLINK_VERSION="${PROJECT_VERSION}")
