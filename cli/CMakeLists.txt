# Static where there is a choice, so that the command runs wherever it is copied.
find_library(JANSSON NAMES libjansson.a jansson)
find_path(JANSSON_HEADERS jansson.h)
if(NOT JANSSON OR NOT JANSSON_HEADERS)
  message(FATAL_ERROR "The command needs Jansson (libjansson-dev). Install it, or pass -DTILEMMA_COMMAND=OFF.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tilemma_command ${sources} ../frontend/operation.c)
set_target_properties(tilemma_command PROPERTIES OUTPUT_NAME tilemma)
target_include_directories(tilemma_command PRIVATE ../frontend ${JANSSON_HEADERS})
target_link_libraries(tilemma_command PRIVATE tilemma::static ${JANSSON} Threads::Threads m)

if(TILEMMA_INSTALL)
  install(TARGETS tilemma_command)
  install(FILES tilemma.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
endif()
