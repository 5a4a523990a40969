profd_layer(output profd_browse PkgConfig::archive nlohmann_json::nlohmann_json)

# The page's parts become string constants.
function(read_page_parts variable)
  set(text "")
  foreach(name ${ARGN})
    file(READ page/${name} part)
    string(APPEND text "\n${part}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  endforeach()
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()
read_page_parts(page_style style.css)
read_page_parts(page_body body.html)

# A saved page can load nothing, so its modules become one script, in which they share their names.
# Each comes after those that it imports.
read_page_parts(page_script
  format.js dom.js colors.js sheet.js state.js sources.js selection.js stacks.js noise.js diff.js
  axis.js series.js timeline.js gestures.js findings.js lanes.js flame.js table.js details.js
  captions.js controls.js actions.js main.js)
string(REGEX REPLACE "\nimport [^;]*;" "" page_script "${page_script}")
string(REPLACE "\nexport " "\n" page_script "'use strict';${page_script}")

configure_file(page_parts.cc.in page_parts.cc @ONLY)
target_sources(profd_output PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_parts.cc)
