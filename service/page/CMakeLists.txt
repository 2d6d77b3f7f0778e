# Each module follows those that it imports.
set(web
  index.html wan.html icon.svg
  base.css frame.css verdict.css drawings.css tables.css wan.css media.css
  dom.js format.js icons.js address.js source.js session.js theme.js panel.js pointer.js
  summary.js findings.js placing.js fabric.js chart.js heat.js tables.js repairs.js drivers.js
  search.js main.js
  wan_address.js wan_chart.js wan_views.js wan.js)
list(TRANSFORM web PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/web/)
set(frame ${CMAKE_CURRENT_SOURCE_DIR}/web/frame.html)
add_custom_command(
  OUTPUT assets.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${web}" -DFRAME=${frame} -DOUTPUT=assets.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${frame} ${web}
  COMMENT "Embedding the web page"
  VERBATIM)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/assets.cpp PROPERTIES
  COMPILE_OPTIONS -Wno-overlength-strings)

add_library(graylink_page STATIC ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
graylink_folders(graylink_page .)
target_link_libraries(graylink_page PUBLIC graylink_export PRIVATE graylink_http)
