cmake_minimum_required(VERSION 3.16)
project(fbocc_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME} msg/Voxels.msg DEPENDENCIES geometry_msgs std_msgs)

# CMake refuses to export NumPy's headers from a .venv inside this folder. Only the build needs them.
set(bindings ${PROJECT_NAME}__rosidl_generator_py)
if(TARGET ${bindings})
  get_property(headers TARGET ${bindings} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  list(FILTER headers EXCLUDE REGEX "/numpy/_?core/include$")
  set_property(TARGET ${bindings} PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${headers})
endif()

ament_python_install_package(fbocc_core)
# rosidl owns the Python package of this name, so the node's modules are installed into it.
install(DIRECTORY fbocc_ros/ DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME}
  PATTERN "__init__.py" EXCLUDE PATTERN "__pycache__" EXCLUDE PATTERN "*.pyc" EXCLUDE)
install(PROGRAMS scripts/occupancy scripts/player DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
