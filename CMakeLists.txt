cmake_minimum_required(VERSION 3.20)
project(whynot_nav)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(nav_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES builtin_interfaces geometry_msgs nav_msgs std_msgs)
# CMake refuses to export a directory inside the source tree, which is where numpy's headers are if the venv is.
set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES)

# Installed file by file, to skip the symlink src/whynot/models, which the model files replace.
file(GLOB_RECURSE modules RELATIVE "${PROJECT_SOURCE_DIR}/src" CONFIGURE_DEPENDS
  src/whynot/*.py src/whynot/*.jinja src/whynot/py.typed src/whynot/visualization/assets/*)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH directory)
  install(FILES src/${module} DESTINATION "${PYTHON_INSTALL_DIR}/${directory}")
endforeach()
install(DIRECTORY models/ DESTINATION "${PYTHON_INSTALL_DIR}/whynot/models")
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)

option(WHYNOT_COMPILE "Compile the planner at installation, and not at the first launch" ON)
configure_file(cmake/after_install.cmake.in after_install.cmake @ONLY)
install(SCRIPT "${PROJECT_BINARY_DIR}/after_install.cmake")

# Commands run under the Python that built them, so that they find a venv's packages.
function(install_command name module destination)
  configure_file(cmake/command.in commands/${name} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/commands/${name}" DESTINATION ${destination})
endfunction()

install_command(whynot whynot.cli bin)
install_command(gazebo_world whynot.simulation.gazebo.world lib/${PROJECT_NAME})
install_command(simulation_guard whynot.ros.bringup.simulation_guard lib/${PROJECT_NAME})
install_command(supervisor whynot.ros.bringup.supervisor lib/${PROJECT_NAME})
foreach(node mapper estimator planner explainer recorder web)
  install_command(${node} whynot.ros.${node}.node lib/${PROJECT_NAME})
endforeach()
foreach(node simulator follower)
  install_command(${node} whynot.ros.sim.${node}_node lib/${PROJECT_NAME})
endforeach()

# `colcon test` launches what was installed, and drives it to a goal. `make test` runs the whole suite.
if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(launch test/system/test_launch.py TIMEOUT 1800)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
