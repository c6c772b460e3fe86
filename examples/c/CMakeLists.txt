cmake_minimum_required(VERSION 3.21)
project(classify LANGUAGES C)

include(../../cmake/Bufferkit.cmake)

# A trained model would say WEIGHTS digits.safetensors in place of RANDOM_DATA.
bufferkit_add_model(digits ../models/digits.mlir RANDOM_DATA)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE digits)
set_target_properties(classify PROPERTIES C_STANDARD 11)
