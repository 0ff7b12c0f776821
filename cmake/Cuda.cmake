# Looks for the CUDA Toolkit, and sets GFRAID_HAVE_CUDA.

set(GFRAID_HAVE_CUDA OFF)
if(NOT GFRAID_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(GFRAID_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
  if(NOT GFRAID_NVCC)
    message(STATUS "No CUDA Toolkit found: parity will be computed on the CPU")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${GFRAID_NVCC} CACHE FILEPATH "The CUDA compiler")
endif()

# Machine code runs on every GPU of its major version, and the driver compiles the PTX for the rest.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 87-real)  # Jetson Orin takes no other GPU's code.
  endif()
endif()

enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(STATUS "CUDA ${CMAKE_CUDA_COMPILER_VERSION} is older than 12: "
                 "parity will be computed on the CPU")
  return()
endif()
find_package(CUDAToolkit REQUIRED)

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
if(GFRAID_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()
set(GFRAID_HAVE_CUDA ON)
