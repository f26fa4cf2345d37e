# Runs CMake's own module once. Each interface generator calls find_package(Python3) again, and each such call would
# start the interpreter seven times.
if(NOT TARGET Python3::NumPy)
  include("${CMAKE_ROOT}/Modules/FindPython3.cmake")
endif()
