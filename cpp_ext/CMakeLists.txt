cmake_minimum_required(VERSION 3.20)
project(forven_kernel LANGUAGES CXX)

option(SANITIZE "Build for `make sanitize`" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
pybind11_add_module(_kernel NO_EXTRAS ${sources})
# Without fused multiply-add, every instruction set gives the same bits.
target_compile_options(_kernel PRIVATE -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  # Optimised, the flattened loops take minutes to instrument.
  target_compile_options(_kernel PRIVATE ${sanitizers} -O0 -g1)
  target_compile_definitions(_kernel PRIVATE _GLIBCXX_ASSERTIONS _GLIBCXX_SANITIZE_VECTOR)
  target_link_options(_kernel PRIVATE ${sanitizers})
endif()
install(TARGETS _kernel DESTINATION cpp_ext)
