cmake_minimum_required(VERSION 3.20...4.4)
project(kernfit LANGUAGES CXX)

set(KERNFIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Link-time optimisation could move code from one instruction set's object into shared functions.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)
find_package(Threads REQUIRED)

find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  # The pythran wheel, a build requirement, carries xsimd's headers.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${pythran_folder}" pythran_folder)
  add_library(xsimd INTERFACE IMPORTED)
  target_include_directories(xsimd INTERFACE "${pythran_folder}")
endif()

include_directories(cpp)
if(MSVC)
  add_compile_options(/W3 /bigobj)
else()
  # Every path must round u * u alike to agree on the edge of a window, so fusing is explicit.
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno -fno-trapping-math)
endif()
if(KERNFIT_SANITIZE)
  add_compile_options(-fsanitize=${KERNFIT_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${KERNFIT_SANITIZE})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "simd/loops\\.cpp$")
pybind11_add_module(_core ${sources})
target_link_libraries(_core PRIVATE Threads::Threads xsimd)
set_source_files_properties(cpp/bindings/module.cpp PROPERTIES
                            COMPILE_DEFINITIONS KERNFIT_VERSION="${SKBUILD_PROJECT_VERSION}")

# One source, compiled once per instruction set; each object exports one table of functions.
function(add_loops name)
  add_library(loops_${name} OBJECT cpp/simd/loops.cpp)
  target_compile_definitions(loops_${name} PRIVATE KERNFIT_LOOPS=${name}_loops)
  target_compile_options(loops_${name} PRIVATE ${ARGN})
  if(KERNFIT_SANITIZE MATCHES "address|undefined")
    # These checks pin every vector temporary in memory, and the loops then take many minutes to
    # compile. Their loads and stores are still checked.
    target_compile_options(loops_${name} PRIVATE -fno-sanitize-address-use-after-scope
                           -fno-sanitize=alignment,bounds,null,object-size,pointer-overflow,vptr)
  endif()
  target_link_libraries(loops_${name} PRIVATE xsimd)
  target_link_libraries(_core PRIVATE loops_${name})
endfunction()

add_loops(baseline)
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" KERNFIT_X86)
if(KERNFIT_X86)
  set_source_files_properties(cpp/simd/dispatch.cpp PROPERTIES COMPILE_DEFINITIONS KERNFIT_X86)
  if(MSVC)
    add_loops(avx2 /arch:AVX2 /D__FMA__)
    add_loops(avx512 /arch:AVX512 /D__FMA__)
  else()
    add_loops(avx2 -mavx2 -mfma)
    # GCC 12 warns about the undefined vectors in its own AVX-512 headers.
    add_loops(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma -Wno-uninitialized
              $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endif()
endif()

install(TARGETS _core LIBRARY DESTINATION kernfit)
