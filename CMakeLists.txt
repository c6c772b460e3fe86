# bufferkit itself is pure Python. This offers bufferkit_add_model to projects that add this
# folder, and on its own builds the C example and runs the tests.
cmake_minimum_required(VERSION 3.21)
project(bufferkit LANGUAGES C)

include(cmake/Bufferkit.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples/c)
  add_custom_target(
    check-bufferkit
    COMMAND "${BUFFERKIT_PYTHON}" -m pytest
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Running bufferkit's tests"
    USES_TERMINAL VERBATIM)
endif()
