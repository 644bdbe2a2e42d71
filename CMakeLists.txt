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
file(GLOB vector_sources CONFIGURE_DEPENDS src/cpu/vector/*.c)

# Compiles src/cpu/vector/ for src/cpu/isa/NAME.h, into the library's objects.
function(add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 own "" "" "SOURCES;OPTIONS")
  add_library(tilemma_${name} OBJECT ${vector_sources} ${own_SOURCES})
  target_include_directories(tilemma_${name} PRIVATE include src kernels)
  target_compile_definitions(tilemma_${name} PRIVATE "ISA_HEADER=\"cpu/isa/${name}.h\"")
  target_compile_options(tilemma_${name} PRIVATE ${own_OPTIONS})
  set(objects ${objects} $<TARGET_OBJECTS:tilemma_${name}> PARENT_SCOPE)
endfunction()

set(objects $<TARGET_OBJECTS:tilemma_objects>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(x86 -mfma -mf16c)
  # See LATE_INLINE. Other compilers, and other levels of optimisation, may not inline it at all.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_C_FLAGS_RELEASE MATCHES "-O3")
    list(APPEND x86 -DINLINES_LATE -Winline --param=max-inline-insns-single=2000 --param=large-function-growth=10000
      --param=inline-unit-growth=10000 --param=large-stack-frame-growth=100000)
  endif()
  add_instruction_set(avx2 OPTIONS -mavx2 ${x86})
  add_instruction_set(avx512 SOURCES src/cpu/isa/amx.c src/cpu/isa/amx_direct.c
    OPTIONS -mavx512f -mavx512bw -mavx512dq -mavx512vl ${x86})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon SOURCES src/cpu/isa/mmla.c)
endif()

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT kernel_files.c
  COMMAND ${CMAKE_COMMAND} "-DDIRECTORY=${PROJECT_SOURCE_DIR}/kernels" -DOUTPUT=kernel_files.c
    -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${kernel_files} cmake/embed.cmake VERBATIM)

add_library(tilemma_objects OBJECT ${sources} kernel_files.c)
target_include_directories(tilemma_objects PRIVATE include src kernels)

add_library(tilemma SHARED ${objects})
add_library(tilemma_static STATIC ${objects})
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
