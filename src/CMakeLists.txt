# In order of dependence: a folder includes only from those above it.

add_subdirectory(codec)

if(NOT GFRAID_PROGRAMS)
  return()
endif()

add_subdirectory(base)
add_subdirectory(format)
add_subdirectory(disk)
add_subdirectory(metadata)
add_subdirectory(assembly)
add_subdirectory(journal)
add_subdirectory(stripe)
add_subdirectory(frontend)
add_subdirectory(array)
add_subdirectory(daemon)
add_subdirectory(cli)
