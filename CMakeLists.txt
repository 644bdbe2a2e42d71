cmake_minimum_required(VERSION 3.21)

file(STRINGS include/tilemma/core.h version_line REGEX "define TLM_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tilemma VERSION ${version} LANGUAGES C
  DESCRIPTION "Mixed-precision matrix products under a stated numerics policy")

option(TILEMMA_COMMAND "Build the tilemma command (needs Jansson)" ${PROJECT_IS_TOP_LEVEL})
option(TILEMMA_BLAS "Build the BLAS shim" ${PROJECT_IS_TOP_LEVEL})
option(TILEMMA_PYTHON "Build the Python extension (needs NumPy)" OFF)
option(TILEMMA_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(TILEMMA_TESTS "Build the tests (needs cmocka), with warnings as errors" OFF)
option(TILEMMA_BENCHMARKS "Build the benchmarks against the peers that are found" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
include(GNUInstallDirs)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_compile_definitions(_GNU_SOURCE)
# The plan decides every rounding, so the compiler may not, whatever flags the project inherits.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-fast-math -ffp-contract=off)
if(TILEMMA_TESTS)
  add_compile_options(-Werror)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*/*.c)
list(APPEND sources src/cpu/isa/generic.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND sources src/cpu/isa/avx2.c src/cpu/isa/avx512.c src/cpu/isa/amx.c)
  set_property(SOURCE src/cpu/isa/avx2.c PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c)
  set_property(SOURCE src/cpu/isa/avx512.c src/cpu/isa/amx.c PROPERTY COMPILE_OPTIONS
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND sources src/cpu/isa/neon.c src/cpu/isa/mmla.c)
endif()

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT kernel_files.c
  COMMAND ${CMAKE_COMMAND} "-DDIRECTORY=${PROJECT_SOURCE_DIR}/kernels" -DOUTPUT=kernel_files.c
    -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${kernel_files} cmake/embed.cmake VERBATIM)

add_library(tilemma_objects OBJECT ${sources} kernel_files.c)
target_include_directories(tilemma_objects PRIVATE include src kernels)

add_library(tilemma SHARED $<TARGET_OBJECTS:tilemma_objects>)
add_library(tilemma_static STATIC $<TARGET_OBJECTS:tilemma_objects>)
add_library(tilemma::tilemma ALIAS tilemma)
add_library(tilemma::static ALIAS tilemma_static)
set_target_properties(tilemma PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(tilemma_static PROPERTIES OUTPUT_NAME tilemma EXPORT_NAME static)
# The default context's threads outlive a dlclose, so the code must too.
target_link_options(tilemma PRIVATE LINKER:-z,nodelete)
foreach(library tilemma tilemma_static)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()

if(TILEMMA_INSTALL)
  include(cmake/install.cmake)
endif()
if(TILEMMA_COMMAND)
  add_subdirectory(cli)
endif()
if(TILEMMA_BLAS)
  add_subdirectory(blas)
endif()
if(TILEMMA_PYTHON)
  add_subdirectory(python)
endif()
if(TILEMMA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TILEMMA_BENCHMARKS)
  add_subdirectory(bench)
endif()
