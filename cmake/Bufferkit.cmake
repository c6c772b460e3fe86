# bufferkit_add_model(<target> <model.mlir>
#                     [NAME <name>] [ENTRY <function>] [WEIGHTS <file>] [RANDOM_DATA]
#                     [MAP_WEIGHTS] [CPU <cpu>] [OPTIONS <pipeline options>])
#
# Makes a static library of a model. Whatever links it can include <name>.h; NAME defaults to the
# target's. With MAP_WEIGHTS, the target's property BUFFERKIT_WEIGHTS is the file to map.
include_guard(GLOBAL)

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
set(BUFFERKIT_PYTHON "${Python3_EXECUTABLE}" CACHE INTERNAL "The Python that has bufferkit")

execute_process(
  COMMAND "${BUFFERKIT_PYTHON}" -c
          "from bufferkit_passes.bindings import NEWER_UPSTREAM as n; print(n, end='')"
  OUTPUT_VARIABLE _bufferkit_makes_pic
  RESULT_VARIABLE _bufferkit_missing
  ERROR_QUIET)
if(_bufferkit_missing)
  message(FATAL_ERROR "${BUFFERKIT_PYTHON} cannot import bufferkit; install it there, "
                      "or name another Python with -DPython3_EXECUTABLE=")
endif()
set(BUFFERKIT_MAKES_PIC "${_bufferkit_makes_pic}" CACHE INTERNAL "False on LLVM 19")

function(bufferkit_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "RANDOM_DATA;MAP_WEIGHTS" "NAME;ENTRY;WEIGHTS;CPU;OPTIONS" "")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "bufferkit_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_NAME)
    string(MAKE_C_IDENTIFIER "${target}" arg_NAME)
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.model")
  set(stem "${folder}/${arg_NAME}")
  set(inputs "${model}")
  set(outputs "${stem}.o" "${stem}.h")
  set(flags "--name=${arg_NAME}")
  foreach(key ENTRY CPU OPTIONS)
    if(DEFINED arg_${key})
      string(TOLOWER "${key}" flag)
      list(APPEND flags "--${flag}=${arg_${key}}")
    endif()
  endforeach()
  if(DEFINED arg_WEIGHTS)
    get_filename_component(weights "${arg_WEIGHTS}" ABSOLUTE)
    list(APPEND inputs "${weights}")
    list(APPEND flags "--weights=${weights}")
  endif()
  if(arg_RANDOM_DATA)
    list(APPEND flags --random-data)
  endif()
  if(arg_MAP_WEIGHTS)
    list(APPEND flags --map-weights)
    list(APPEND outputs "${stem}.weights")
  endif()

  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${BUFFERKIT_PYTHON}" -c
            "from bufferkit.cli.main import main$<SEMICOLON> raise SystemExit(main())"
            build "${model}" -o "${folder}" ${flags}
    DEPENDS ${inputs}
    COMMENT "Building the model ${arg_NAME}"
    VERBATIM)
  add_library(${target} STATIC "${stem}.o" "${stem}.h")
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE "${folder}")
  target_link_libraries(${target} INTERFACE m)
  if(NOT BUFFERKIT_MAKES_PIC)
    target_link_options(${target} INTERFACE -no-pie)
  endif()
  if(arg_MAP_WEIGHTS)
    set_target_properties(${target} PROPERTIES BUFFERKIT_WEIGHTS "${stem}.weights")
  endif()
endfunction()
