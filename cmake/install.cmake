include(CMakePackageConfigHelpers)
set(package_directory "${CMAKE_INSTALL_LIBDIR}/cmake/tilemma")

install(TARGETS tilemma tilemma_static EXPORT tilemma-targets)
install(DIRECTORY include/tilemma TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT tilemma-targets NAMESPACE tilemma:: DESTINATION "${package_directory}")
write_basic_package_version_file(tilemma-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tilemma-config.cmake "${PROJECT_BINARY_DIR}/tilemma-config-version.cmake"
  DESTINATION "${package_directory}")

file(RELATIVE_PATH pkgconfig_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(cmake/tilemma.pc.in tilemma.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tilemma.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
