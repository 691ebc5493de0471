# Builds for the machine that CMake runs on. For another, give -DNODE=snapshot.json.
cmake_minimum_required(VERSION 3.19)
project(tiled C Fortran)

find_program(SYSDETECT sysdetect REQUIRED)
function(ask)
  if(NODE)
    set(from --from ${NODE})
  endif()
  execute_process(COMMAND ${SYSDETECT} ${from} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(answer ${answer} PARENT_SCOPE)
endfunction()

ask(export c cpu.l1d_cache_size -o ${CMAKE_BINARY_DIR}/sysdetect.h)
ask(flags ${CMAKE_C_COMPILER})
add_executable(tiled_c tiled.c)
target_include_directories(tiled_c PRIVATE ${CMAKE_BINARY_DIR})
target_compile_options(tiled_c PRIVATE ${answer})

ask(export fortran cpu.l1d_cache_size -o ${CMAKE_BINARY_DIR}/sysdetect.f90)
ask(flags ${CMAKE_Fortran_COMPILER})
add_executable(tiled_fortran tiled.f90 ${CMAKE_BINARY_DIR}/sysdetect.f90)
target_compile_options(tiled_fortran PRIVATE ${answer})
