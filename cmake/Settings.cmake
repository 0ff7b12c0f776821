# Compiler settings, and the one way in which an internal library is declared.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
if(PROJECT_IS_TOP_LEVEL)
  # -O3 doubles the build time, and the hot loops are ISA-L's and CUDA's.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2")
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  # Most of a file's compile time goes on its headers.
  option(CMAKE_UNITY_BUILD "Compile each target's files together" ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(warnings -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
             -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 reports overlapping copies in correct uses of std::string (GCC bug 105329).
  list(APPEND warnings -Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_UNITY_BUILD)
  # g++ takes a source file that is included for a header, and so objects to its local types.
  list(APPEND warnings -Wno-subobject-linkage)
endif()
if(GFRAID_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
add_compile_definitions(_FILE_OFFSET_BITS=64)

if(GFRAID_SANITIZE)
  set(sanitize -fsanitize=${GFRAID_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize}>")
  add_link_options(${sanitize})
endif()

# gfraid_library(NAME SOURCES file... [USES target...]) declares the static library gfraid_NAME.
function(gfraid_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(gfraid_${name} STATIC ${arg_SOURCES})
  target_include_directories(gfraid_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src
                                                   ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(gfraid_${name} PUBLIC ${arg_USES})
endfunction()
