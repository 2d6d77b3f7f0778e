# Compiles BPF programs and embeds them as skeletons. The programs declare the few kernel types
# that they use, so the build machine needs no BTF.

find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin /sbin REQUIRED)

# Tells a kprobe which registers hold the arguments.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(BPF_ARCH arm64)
else()
  set(BPF_ARCH x86)
endif()

# Lets `target` include "NAME.skel.h", which declares `struct NAME_bpf`, for the source NAME.bpf.c.
function(graylink_embed_bpf target name)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/skeletons)
  set(stem ${folder}/${name})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${stem}.skel.h
    BYPRODUCTS ${stem}.debug.o ${stem}.bpf.o
    # Version 3 has the atomic instructions.
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -std=gnu17 -O2 -g -ffreestanding -Wall -Werror
            -fno-strict-aliasing -D__TARGET_ARCH_${BPF_ARCH}
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -I${PROJECT_SOURCE_DIR}
            -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -MD -MF ${stem}.d -MT ${stem}.skel.h -c ${source} -o ${stem}.debug.o
    # Linking keeps the BTF and drops the DWARF.
    COMMAND ${BPFTOOL} gen object ${stem}.bpf.o ${stem}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${stem}.bpf.o name ${name}_bpf > ${stem}.skel.h
    DEPENDS ${source}
    DEPFILE ${stem}.d
    COMMENT "Building BPF skeleton ${name}.skel.h"
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.skel.h)
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()
