# It has its own copy of the library, so that one file can be preloaded.
add_library(tilemma_blas SHARED gemm.c)
target_link_libraries(tilemma_blas PRIVATE tilemma::static m)
target_link_options(tilemma_blas PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(tilemma_blas PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(TILEMMA_INSTALL)
  install(TARGETS tilemma_blas)
endif()
