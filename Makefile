# make setup       builds .venv, and the ROS package inside it; afterwards: . .venv/ros.sh
# make demo        a simulated drive through the pipeline, to a video
# make test        style, types, layers and tests
# make parity      the slow tests: FB-OCC R50 over 20 frames, in the node, and the large ONNX exports
# make gpu         the CUDA tests, and the benchmark on the GPU: of a simulated drive, or of SOURCE=PATH
# make latency     the node's timing with six raw cameras
# make soak        the node for 30 minutes with faults injected
# make parameters  rewrites docs/parameters.md from the config

ifdef ROS_DISTRO
# A sourced ROS needs the Python that it was built with, and here pyenv would follow .python-version.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
endif
PYTHON ?= python3
VENV ?= .venv
SOAK_MINUTES ?= 30
SOURCE ?= out/gpu-drive

BIN := $(VENV)/bin
# They have deadlines, so they get the machine to themselves.
NODE_TESTS := $(wildcard test/test_node*.py) test/test_full_ros.py
# Which ROS 2 there is: the sourced one, the wheels where they exist and can be built on, or none.
WHEELS := $(shell command -v c++ >/dev/null && $(PYTHON) -c 'import platform as p, sys; \
	print("wheels" * ((p.system(), p.machine()) == ("Linux", "x86_64") and sys.version_info < (3, 15)))')
ROS := $(or $(ROS_DISTRO),$(WHEELS),none)
WORKSPACE := $(VENV)/ros-$(ROS)
WITH_ROS := . $(VENV)/ros.sh &&

ifdef ROS_DISTRO
# A system ROS needs the system's Python packages, and NumPy of the major version that it was built with.
VENV_OPTIONS := --system-site-packages
PINS := "$(shell $(PYTHON) -c 'import numpy; print(f"numpy=={numpy.__version__[0]}.*")')"
endif

.PHONY: setup demo test lint parity gpu latency soak parameters
.DELETE_ON_ERROR:

setup: $(WORKSPACE)/setup.sh
	@cp $< $(VENV)/ros.sh

demo: $(WORKSPACE)/python.done
	$(BIN)/fbocc demo

test: setup lint
	$(WITH_ROS) python -m pytest --numprocesses 2 --dist loadfile $(addprefix --ignore ,$(NODE_TESTS))
	$(WITH_ROS) python -m pytest $(NODE_TESTS)

lint: $(WORKSPACE)/python.done
	$(BIN)/ruff check . scripts/occupancy scripts/player
	$(BIN)/ruff format --check . scripts/occupancy scripts/player
	$(BIN)/mypy
	$(BIN)/lint-imports

parity: setup
	$(WITH_ROS) python -m pytest -m slow -s

out/gpu-drive: | $(WORKSPACE)/python.done
	$(BIN)/fbocc simulate --drives 4 --frames 20 --out $@

gpu: $(WORKSPACE)/python.done $(SOURCE)
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch finds no GPU'"
	$(BIN)/python -m pytest -m gpu -s
	$(BIN)/fbocc bench $(SOURCE) --device cuda

latency: setup
	$(WITH_ROS) python test/latency.py

soak: setup
	$(WITH_ROS) python test/soak.py --minutes $(SOAK_MINUTES)

parameters: $(WORKSPACE)/python.done
	$(BIN)/python -m fbocc_core.config.reference docs/parameters.md

$(WORKSPACE)/python.done: pyproject.toml
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
	$(BIN)/python -m pip install --quiet $(PINS) --editable ".[sim,train,dev]"
	@mkdir -p $(WORKSPACE) && touch $@

$(WORKSPACE)/underlay.sh: requirements/ros-wheels.txt scripts/install_ros_wheels.sh $(WORKSPACE)/python.done
	$(if $(filter wheels,$(ROS)),scripts/install_ros_wheels.sh $(VENV),true) > $@

# config is a prerequisite because the install holds one link for each file in it.
$(WORKSPACE)/setup.sh: $(WORKSPACE)/underlay.sh CMakeLists.txt package.xml msg/Voxels.msg config Makefile
	@cp $< $@
ifeq ($(ROS),none)
	@echo "No ROS 2 is sourced, and its wheels need Linux on x86-64, Python up to 3.14 and a C++ compiler."
	@echo "The library and the fbocc command work. The node's tests will be skipped."
else
	. $< && colcon --log-base $(WORKSPACE)/log build --paths . --symlink-install --merge-install \
		--build-base $(WORKSPACE)/build --install-base $(WORKSPACE)/install --cmake-args -Wno-dev
	@echo ". \"$$(cd $(WORKSPACE) && pwd)/install/share/fbocc_ros/package.sh\"" >> $@
	@echo 'export PYTHONPATH="$(CURDIR):$$PYTHONPATH"' >> $@
endif
	@echo ". \"$$(cd $(BIN) && pwd)/activate\"" >> $@
