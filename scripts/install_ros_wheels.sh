#!/bin/sh
# Install ROS 2's wheels into the virtual environment $1, and print the shell lines that switch them on.
set -eu
prefix=$(cd "$1" && pwd)
python="$prefix/bin/python"

"$python" -m pip install --quiet -r "$(dirname "$0")/../requirements/ros-wheels.txt" >&2
# This package restarts every Python of the environment to set a library path. The lines below do that.
"$python" -m pip uninstall --quiet --yes ros-wheels-bootstrapper >&2
# The wheels name their builder's include folders, and CMake refuses folders that do not exist.
sed -i 's|"/opt/python/[^"]*"|""|' "$prefix"/share/*/cmake/*generator_pyExport.cmake
touch "$prefix/local_setup.sh"  # colcon warns of a prefix that has none

libraries=$(printf '%s:' "$prefix"/lib/python*/site-packages/ros_*.libs)
cat <<END
export PATH="$prefix/bin:\$PATH" AMENT_PREFIX_PATH="$prefix" CMAKE_PREFIX_PATH="$prefix"
export LD_LIBRARY_PATH="$libraries$prefix/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
END
