add_library(test_support STATIC support/trial.c support/random_trial.c support/microkernels.c support/gpu_trials.c
  support/reported.c)
target_include_directories(test_support PUBLIC support ../src ../kernels)
target_link_libraries(test_support PUBLIC tilemma::static Threads::Threads m)

set(names cpu_kernels)
if(NOT CMAKE_CROSSCOMPILING)
  find_library(CMOCKA cmocka REQUIRED)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/c" c/*.c)
  list(TRANSFORM names REPLACE "\\.c$" "")
endif()

foreach(name IN LISTS names)
  add_executable(test_${name} c/${name}.c)
  target_link_libraries(test_${name} PRIVATE test_support)
  if(NOT name STREQUAL "cpu_kernels")
    target_link_libraries(test_${name} PRIVATE ${CMOCKA})
  endif()
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  foreach(call malloc calloc realloc aligned_alloc posix_memalign strdup free pthread_create write)
    target_link_options(test_failures PRIVATE LINKER:--wrap=${call})
  endforeach()
  target_link_options(test_planted PRIVATE LINKER:--wrap=tlm_run)
  target_compile_definitions(test_misuse PRIVATE SHARED_LIBRARY="$<TARGET_FILE:tilemma>")
  add_dependencies(test_misuse tilemma)
endif()

# The AVX-512 and AMX kernels again, over a software model of their intrinsics.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_executable(test_cpu_model c/cpu_kernels.c model/instructions.c
    ../src/cpu/isa/avx512.c ../src/cpu/isa/amx.c)
  target_include_directories(test_cpu_model BEFORE PRIVATE model)
  target_compile_definitions(test_cpu_model PRIVATE MODELLED)
  # Where GCC 12 inlines an unaligned load, it passes the 64-byte vector at the wrong place on the stack.
  target_compile_options(test_cpu_model PRIVATE -O1 -fno-inline -Wno-psabi)
  target_link_options(test_cpu_model PRIVATE LINKER:--wrap=tlmi_host_runs)
  target_link_libraries(test_cpu_model PRIVATE test_support)
  add_test(NAME cpu_model COMMAND test_cpu_model)
endif()

foreach(example fused_kernel matmul)
  add_executable(${example} ../examples/${example}.c)
  target_link_libraries(${example} PRIVATE tilemma::static)
endforeach()
