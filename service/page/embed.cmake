# Usage: cmake -DFILES=a;b -DFRAME=frame.html -DOUTPUT=assets.cpp -P embed.cmake
# Writes the definition of assets() in assets.hpp. The modules must come in an order in which each
# follows those that it imports, and must not share a top-level name. The WAN's page, which needs
# a hub, is no part of the single file.

set(entries "")
function(add_asset name text)
  string(SHA256 digest "${text}")
  set(entries "${entries}    {\"${name}\", R\"asset(${text})asset\"sv, \"${digest}\"},\n" PARENT_SCOPE)
endfunction()

# A page is the frame, with each {{slot}} filled by what follows the same mark in the page's file.
function(put_in_frame page result)
  file(READ ${FRAME} whole)
  string(REGEX MATCHALL "{{[a-z]+}}" slots "${whole}")
  foreach(slot IN LISTS slots)
    if(NOT page MATCHES "\n${slot}[ \n]([^{]*)\n")
      message(FATAL_ERROR "A page has nothing for ${slot}; add it")
    endif()
    string(REPLACE "${slot}" "${CMAKE_MATCH_1}" whole "${whole}")
  endforeach()
  set(${result} "${whole}" PARENT_SCOPE)
endfunction()

set(modules "")
set(styles "")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  cmake_path(GET path FILENAME name)
  if(name MATCHES "\\.html$")
    put_in_frame("${text}" text)
  endif()
  if(name MATCHES "\\.css$")
    string(APPEND styles "${text}")
  else()
    add_asset(${name} "${text}")
  endif()
  if(name MATCHES "\\.js$" AND NOT name MATCHES "^wan")
    string(REGEX REPLACE "\nimport [^;]*;" "" text "\n${text}")
    string(APPEND modules "${text}")
  endif()
endforeach()
add_asset(page.css "${styles}")
add_asset(all.js "${modules}")

file(WRITE ${OUTPUT} "// Written by embed.cmake.
#include \"service/page/assets.hpp\"

std::span<const graylink::service::Asset> graylink::service::assets() {
  using namespace std::string_view_literals;
  static constexpr Asset kAssets[]{ // NOLINT(modernize-avoid-c-arrays)
${entries}  };
  return kAssets;
}
")
