# Builds interfaces faster for the private ROS, which has no C++ nodes. `make` passes this file as
# CMAKE_PROJECT_INCLUDE, so it runs after each package's project(). Only Kilted's generators have been tried.

list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

# rclpy loads only the C type supports. Each entry is "package:script".
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")

# Parses the headers once for each library. The code of generator_c does not compile as one file.
function(enable_unity_build)
  foreach(library generator_py typesupport_c typesupport_fastrtps_c typesupport_introspection_c)
    set_target_properties(${PROJECT_NAME}__rosidl_${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${PROJECT_NAME}__rosidl_${library} PRIVATE -w) # Each file repeats declarations.
  endforeach()
endfunction()
cmake_language(DEFER CALL enable_unity_build) # The targets do not exist yet.
