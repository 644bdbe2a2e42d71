find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
Python_add_library(_native MODULE WITH_SOABI native/module.c native/arrays.c native/call.c
  native/diagnose.c native/operands.c ../frontend/operation.c)
target_include_directories(_native PRIVATE ../frontend)
target_link_libraries(_native PRIVATE tilemma::static Python::NumPy)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _native DESTINATION tilemma)
else()
  # An importable package in the build tree, for the tests.
  set(package "${PROJECT_BINARY_DIR}/python/tilemma")
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  file(MAKE_DIRECTORY "${package}")
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/tilemma" tilemma/*.py)
  foreach(module IN LISTS modules)
    configure_file(tilemma/${module} "${package}/${module}" COPYONLY)
  endforeach()
endif()
