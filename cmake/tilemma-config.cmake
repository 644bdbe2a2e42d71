# Gives tilemma::tilemma (shared) and tilemma::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tilemma-targets.cmake")
