find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
set(TILEMMA_SECOND_PYTHON "" CACHE FILEPATH "Another interpreter, which gets a module in the build tree too")

set(native native/module.c native/arrays.c native/call.c
  native/diagnose.c native/fields.c native/generators.c native/guest.c native/layer.c native/operands.c
  native/product.c native/shard.c native/tensors.c native/weights.c ../frontend/layout.c ../frontend/operation.c)
set(package "${PROJECT_BINARY_DIR}/python/tilemma")

function(link_module target)
  target_include_directories(${target} PRIVATE ../frontend)
  target_link_libraries(${target} PRIVATE tilemma::static)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
endfunction()

Python_add_library(_native MODULE WITH_SOABI ${native})
target_link_libraries(_native PRIVATE Python::NumPy)
link_module(_native)

if(SKBUILD)
  install(TARGETS _native DESTINATION tilemma)
  return()
endif()

# An importable package in the build tree, for the tests.
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/tilemma" tilemma/*.py)
foreach(module IN LISTS modules)
  configure_file(tilemma/${module} "${package}/${module}" COPYONLY)
endforeach()

# FindPython serves one interpreter. Each imports only the module that has its own suffix.
if(EXISTS "${TILEMMA_SECOND_PYTHON}")
  execute_process(OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY COMMAND "${TILEMMA_SECOND_PYTHON}" -c
    "import numpy, sysconfig as s; print(s.get_config_var('SOABI'), s.get_path('include'), numpy.get_include(), sep=';', end='')")
  list(POP_FRONT found abi)
  if(NOT abi STREQUAL Python_SOABI)
    add_library(second_native MODULE ${native})
    target_include_directories(second_native SYSTEM PRIVATE ${found})
    set_target_properties(second_native PROPERTIES PREFIX "" OUTPUT_NAME _native.${abi}
      LIBRARY_OUTPUT_DIRECTORY "${package}" EXPORT_COMPILE_COMMANDS OFF)
    link_module(second_native)
  endif()
endif()
