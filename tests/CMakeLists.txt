add_library(test_support STATIC support/trial.c support/random_trial.c support/microkernels.c support/gpu_trials.c
  support/reported.c support/encoded_trials.c support/grouped_trials.c support/fixed_trials.c
  support/conversion_trials.c support/thin_gpu_trials.c support/narrow_gpu_trials.c
  support/trial_list.c)
target_include_directories(test_support PUBLIC support ../src ../kernels)
target_link_libraries(test_support PUBLIC tilemma::static Threads::Threads m)

# A C test is SUBJECT/test_NAME.c. Its subject is its label in CTest.
set(programs cpu/test_cpu_kernels.c)
if(NOT CMAKE_CROSSCOMPILING)
  find_library(CMOCKA cmocka REQUIRED)
  file(GLOB programs CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */test_*.c)
endif()

foreach(program IN LISTS programs)
  cmake_path(GET program PARENT_PATH subject)
  cmake_path(GET program STEM target)
  string(REGEX REPLACE "^test_" "" name ${target})
  add_executable(${target} ${program})
  target_link_libraries(${target} PRIVATE test_support)
  if(NOT name STREQUAL "cpu_kernels")
    target_link_libraries(${target} PRIVATE ${CMOCKA})
  endif()
  add_test(NAME ${name} COMMAND ${target})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS ${subject})
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  foreach(call malloc calloc realloc aligned_alloc posix_memalign strdup free pthread_create write)
    target_link_options(test_failures PRIVATE LINKER:--wrap=${call})
  endforeach()
  target_link_options(test_planted PRIVATE LINKER:--wrap=tlm_run)
  target_compile_definitions(test_misuse PRIVATE SHARED_LIBRARY="$<TARGET_FILE:tilemma>")
  add_dependencies(test_misuse tilemma)
  foreach(subject fixed hopper)
    add_library(${subject}_on_lanes MODULE ${subject}/on_lanes.c)
    target_link_libraries(${subject}_on_lanes PRIVATE test_support)
  endforeach()
endif()

set(cpu_checks cpu/cpu_trials.c cpu/thin_trials.c cpu/other_tiles.c)
target_sources(test_cpu_kernels PRIVATE ${cpu_checks})

# The AVX-512 and AMX kernels again, over a software model of their intrinsics.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_executable(test_cpu_model cpu/test_cpu_kernels.c ${cpu_checks} cpu/model/instructions.c
    ${vector_sources} ../src/cpu/isa/amx.c ../src/cpu/isa/amx_direct.c)
  target_include_directories(test_cpu_model BEFORE PRIVATE cpu/model)
  target_compile_definitions(test_cpu_model PRIVATE MODELLED "ISA_HEADER=\"cpu/isa/avx512.h\"")
  # Where GCC 12 inlines an unaligned load, it passes the 64-byte vector at the wrong place on the stack.
  target_compile_options(test_cpu_model PRIVATE -O1 -fno-inline -Wno-psabi)
  target_link_options(test_cpu_model PRIVATE LINKER:--wrap=tlmi_host_runs)
  target_link_libraries(test_cpu_model PRIVATE test_support)
  add_test(NAME cpu_model COMMAND test_cpu_model)
  set_tests_properties(cpu_model PROPERTIES LABELS cpu)
endif()

foreach(example flash_attention fused_kernel matmul)
  add_executable(${example} ../examples/${example}.c)
  target_link_libraries(${example} PRIVATE tilemma::static)
endforeach()
