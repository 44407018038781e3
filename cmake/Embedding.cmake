# Text files that are part of the binary: Spark's driver program, and the dashboard.

# Sets `out` to the file as a C string. A change to the file has the build configured again.
function(read_as_c_string path out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" escaped "${hex}")
  set(${out} "\"${escaped}\"" PARENT_SCOPE)
endfunction()

function(add_generated_source target name content)
  file(CONFIGURE OUTPUT ${name} CONTENT "@content@\n" @ONLY)
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/${name})
endfunction()

foreach(name driver imported_files page_version parquet_footer)
  read_as_c_string(${PROJECT_SOURCE_DIR}/engine/spark/${name}.py module)
  add_generated_source(sinter_engine spark_${name}.c "const char spark_${name}[] = ${module};")
endforeach()

file(GLOB dashboard CONFIGURE_DEPENDS service/api/dashboard/[a-z]*[a-z])
set(rows "")
foreach(path IN LISTS dashboard)
  get_filename_component(name ${path} NAME)
  read_as_c_string(${path} text)
  string(APPEND rows "    {\"${name}\", ${text}},\n")
endforeach()
add_generated_source(sinter_service_api dashboard_files.c
  "#include \"service/api/dashboard.h\"\n\nconst struct dashboard_file dashboard_files[] = {\n${rows}    {0},\n};")
