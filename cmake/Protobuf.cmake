# Makes a library of .proto files, which are relative to the current folder. A target that links it
# includes "service/protocol/agent.pb.h" for service/protocol/agent.proto.
function(graylink_schema target)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  add_library(${target} STATIC)
  foreach(proto ${ARGN})
    get_filename_component(proto ${proto} ABSOLUTE)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${proto})
    string(REGEX REPLACE "proto$" pb stem ${folder}/${name})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${folder} ${proto}
      DEPENDS ${proto} protobuf::protoc
      COMMENT "Generating C++ from ${name}"
      VERBATIM)
    target_sources(${target} PRIVATE ${stem}.cc ${stem}.h)
  endforeach()
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
  # Neither the compiler's warnings nor clang-tidy apply to generated code.
  target_include_directories(${target} SYSTEM PUBLIC ${folder})
  target_compile_options(${target} PRIVATE -w)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()
