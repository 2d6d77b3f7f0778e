add_library(graylink_verbs STATIC
  completion_queue.cpp
  datagram_port.cpp
  functions.cpp
  icmp_extensions.cpp
  load_connection.cpp
  partition.cpp
  path_tracer.cpp
  ports.cpp
  probe_ledger.cpp
  probe_message.cpp
  prober.cpp
  readiness.cpp
  responder.cpp
  trace_socket.cpp
  tracing_thread.cpp)
target_link_libraries(graylink_verbs PUBLIC
  graylink_base graylink_core PkgConfig::ibverbs Threads::Threads)

add_subdirectory(tracer)
