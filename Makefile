# make demo [MAP=some.yaml]   drive the nodes to a goal and ask "why not?" on the way
# make test                   run the tests: test-core and test-nodes, each of which prints when it ends
# make bench [ARGS=...]       measure speed and memory, in about five minutes; ARGS=--help lists the parts
# make gazebo                 install Gazebo (3.3 GB, with micromamba), for the tests and benchmarks that drive it
# make lint                   run ruff, mypy and import-linter
# make reference              regenerate docs/reference.md
# make setup                  install all that the tests need, torch included; `make demo` installs far less
# make clean                  remove .venv
#
# Each installs what it needs into .venv. A sourced ROS 2 is used; otherwise a private one is built from wheels.
# PYTHON=python3.12           the Python for .venv, which later calls reuse
# TORCH_INDEX=URL             where torch comes from; PyPI's brings gigabytes of CUDA, which only training on a GPU needs

# A sourced ROS runs under python3. The private one needs a Python that has its wheels, as in .python-version.
PREFERRED_PYTHON := $(shell python$$(cat .python-version) -c 'import sys; print(sys.executable)' 2>/dev/null)
PYTHON ?= $(or $(if $(ROS_DISTRO),,$(or $(realpath .venv/bin/python),$(PREFERRED_PYTHON))),python3)
ifneq ($(shell $(PYTHON) -c 'import sys; print(sys.version_info >= (3, 12))'),True)
  $(error whynot needs Python 3.12 or later, which $(PYTHON) is not. Name one, as in: make demo PYTHON=python3.14)
endif
PIP := .venv/bin/python -m pip install --quiet --no-compile # few of the modules are ever imported
unexport PYTHONDONTWRITEBYTECODE # or each process would compile its imports again
TORCH := torch==2.16.0
RUN := toolchain/run
DEMO := python -m whynot.ros.demo
PACKAGES := .
CMAKE_OPTIONS := -Wno-dev --no-warn-unused-cli -DWHYNOT_COMPILE=OFF -DBUILD_TESTING=OFF
NODE_TESTS := test/ros test/system
GAZEBO := gz-sim=9.5.0 'sqlite>=3.45'
GAZEBO_BINDINGS := gz-transport14-python gz-msgs11-python
CONDA_CREATE := micromamba create --yes --override-channels --channel conda-forge --prefix
SETUP_STAMP := .venv/built
PLATFORM_ERROR := $(shell $(PYTHON) toolchain/check_platform.py)

ifdef ROS_DISTRO
  ROS := $(ROS_DISTRO)
  VENV_OPTIONS := --system-site-packages
  # ROS's extension modules were compiled against the system's numpy, so it must stay.
  ROS_REQUIREMENTS := colcon-common-extensions numpy==$(shell $(PYTHON) -c 'import numpy; print(numpy.__version__)')
else ifeq ($(PLATFORM_ERROR),)
  ROS := private
  ROS_REQUIREMENTS := --requirement toolchain/requirements.txt
  PACKAGES += toolchain/interfaces/*
  CMAKE_OPTIONS += -DCMAKE_PROJECT_INCLUDE="$(CURDIR)/toolchain/cmake/python_interfaces.cmake"
  # By default, colcon compiles one file at a time once the load average reaches the number of cores.
  BUILD_ENVIRONMENT := MAKEFLAGS=-j$$(nproc) AMENT_PREFIX_PATH="$(CURDIR)/.venv" CMAKE_PREFIX_PATH="$(CURDIR)/.venv"
else
  $(info Running without ROS. None is sourced, and the private one cannot be built: $(PLATFORM_ERROR).)
  ROS := none
  DEMO := whynot demo
  SETUP_STAMP := .venv/installed
endif

# A venv serves one ROS and one Python, and cannot be moved.
VENV := .venv/ros-$(ROS)-$(firstword $(shell echo "$$(pwd -P) $$($(PYTHON) --version)" | cksum))

.PHONY: demo test test-core test-nodes bench gazebo lint reference setup clean

demo: $(SETUP_STAMP)
	@$(RUN) $(DEMO) $(if $(MAP),--map "$(MAP)")

# The tests with nodes run one at a time, since each needs several processes to keep up. They spend much of that time
# waiting, so the other tests run beside them at a lower priority.
test: setup
	@$(MAKE) --no-print-directory --jobs 2 --keep-going --output-sync=target test-core test-nodes

test-core: setup
	OMP_NUM_THREADS=1 nice -n 5 $(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder \
		$(addprefix --ignore ,$(NODE_TESTS))

test-nodes: setup
	$(RUN) pytest $(NODE_TESTS)

bench: setup
	@$(RUN) python -m benchmarks.speed $(ARGS)

lint: setup
	$(RUN) ruff check
	$(RUN) ruff format --check
	nice -n 10 $(RUN) mypy
	$(RUN) lint-imports

# Through a temporary file, so that a failure leaves the page intact.
reference: setup
	$(RUN) python tools/generate_reference.py > .venv/reference.md
	mv .venv/reference.md docs/reference.md

setup: $(SETUP_STAMP) .venv/installed-dev

gazebo: .venv/gazebo/installed

clean:
	rm -rf .venv

$(VENV):
	$(if $(wildcard .venv),$(if $(wildcard .venv/ros-*),,$(error There is a .venv that make did not create. Move it away, or run: make clean)))
	@rm -rf .venv && mkdir .venv && touch .venv/ros-unfinished
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	@mv .venv/ros-unfinished $@

# An earlier `make gazebo` linked conda's protobuf into .venv, and pip would write its own through that link.
.venv/installed: $(VENV) pyproject.toml toolchain/requirements.txt
	@echo "Installing into .venv, which takes a minute the first time."
	@for site in .venv/lib/python*/site-packages; do [ ! -L $$site/google ] || rm -rf $$site/google $$site/protobuf-*; done
	@$(PIP) --editable . $(ROS_REQUIREMENTS)
	$(if $(filter private,$(ROS)),@.venv/bin/python toolchain/relocate.py)
	@touch $@

# After the build, so that a parallel make does not change packages while colcon uses them.
.venv/installed-dev: .venv/installed | $(SETUP_STAMP)
	@echo "Installing torch and the development tools into .venv, which takes a few minutes the first time."
	$(if $(TORCH_INDEX),@$(PIP) --no-deps --index-url "$(TORCH_INDEX)" $(TORCH))
	@$(PIP) $(TORCH) --editable '.[dev]' $(ROS_REQUIREMENTS)
	@touch $@

.venv/built: .venv/installed package.xml CMakeLists.txt $(shell find cmake config launch msg srv toolchain/cmake toolchain/interfaces -name __pycache__ -prune -o -type f -print)
	@echo "Building the ROS interfaces and compiling the planner."
	@$(RUN) whynot warm-up & \
		. .venv/bin/activate && $(BUILD_ENVIRONMENT) python -m colcon --log-base .venv/colcon/log build \
		--parallel-workers 4 --paths $(PACKAGES) \
		--build-base .venv/colcon/build --install-base .venv/colcon/install --merge-install \
		--cmake-args $(CMAKE_OPTIONS) -DPython3_EXECUTABLE="$(CURDIR)/.venv/bin/python"; \
		colcon_status=$$?; wait $$! && exit $$colcon_status
	@touch $@

# The server has its own Python, so the bindings for .venv's get a separate prefix. Only they are linked into .venv,
# where they use pip's protobuf.
.venv/gazebo/installed: $(VENV)
	@command -v micromamba >/dev/null || { echo "Gazebo comes from conda-forge: install micromamba first." >&2; exit 1; }
	@echo "Installing Gazebo into .venv/gazebo, which takes a minute or two."
	@python=python$$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())') && \
		rm -rf .venv/gazebo .venv/gazebo-python && \
		$(CONDA_CREATE) ./.venv/gazebo $(GAZEBO) >/dev/null && \
		$(CONDA_CREATE) ./.venv/gazebo-python $(GAZEBO_BINDINGS) python=$${python#python} >/dev/null && \
		ln -sfnT ../../../gazebo-python/lib/$$python/site-packages/gz .venv/lib/$$python/site-packages/gz
	@touch $@
