cmake_minimum_required(VERSION 3.26)
project(alnair LANGUAGES C ASM)

option(ALNAIR_TESTS "Build the C tests, with warnings as errors" OFF)
set(ALNAIR_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra)
if(ALNAIR_TESTS)
  add_compile_options(-Werror)
  enable_testing()
endif()
if(ALNAIR_SANITIZE)
  add_compile_options(-fsanitize=${ALNAIR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ALNAIR_SANITIZE})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# Sets `variable` to the folder that tools/locate.py finds, or fetches, for `what`.
function(locate what variable)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m tools.locate ${what}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

locate(cuda.h cuda_include)
locate(nvml.h nvml_include)
add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE ${cuda_include} ${nvml_include})

add_subdirectory(alnair/data)
add_subdirectory(libintercept)
add_subdirectory(libintercept/sim)
