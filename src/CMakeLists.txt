# In order of dependence: a folder includes only from those above it.

add_subdirectory(codec)

if(NOT GFRAID_PROGRAMS)
  return()
endif()

add_subdirectory(base)
add_subdirectory(runtime)
add_subdirectory(memory)
add_subdirectory(volume)
add_subdirectory(format)
add_subdirectory(member)
add_subdirectory(metadata)
add_subdirectory(assembly)
add_subdirectory(journal)
add_subdirectory(stripe)
add_subdirectory(cache)
add_subdirectory(engine)
add_subdirectory(frontend)
