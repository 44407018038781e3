# The end-to-end tests look for these beside the program. They have no sanitizer, whose runtime starts after them.
foreach(name failing_disk other_duckdb)
  add_library(${name} MODULE ${name}.c)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# All that the end-to-end tests need.
add_custom_target(e2e DEPENDS sinter failing_disk other_duckdb)
