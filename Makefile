# `make demo` and `make test` set up all that they need, in .venv and build/.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
export PATH := $(BIN):$(PATH)

NATIVE := CMakeLists.txt $(shell find libintercept alnair -name '*.[chS]' -o -name CMakeLists.txt)
GENERATED := --python_out=. --grpc_python_out=. --mypy_out=. --mypy_grpc_out=.

.PHONY: demo install lint protos
.DELETE_ON_ERROR:

demo: install
	alnair demo $(ARGS)

install: .venv/installed

.venv/created: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Alnair needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	$(PIP) torch --group build
	touch $@

.venv/installed: .venv/created $(NATIVE)
	$(PIP) --no-build-isolation --config-settings build-dir=build/wheel --editable '.[all]'
	touch $@

# Stubs from grpcio-tools 1.62 load on every protobuf from 5.26, whichever a training image pins.
build/protoc/installed:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install --quiet grpcio-tools==1.62.3 mypy-protobuf==3.6.0 'setuptools<80'
	touch $@

protos: build/protoc/installed
	PATH=$(CURDIR)/build/protoc/bin:$$PATH python -m grpc_tools.protoc -Iprotos $(GENERATED) \
		$$(find protos -name '*.proto')
	for folder in alnair/*/v1; do touch $$folder/__init__.py $$folder/../__init__.py; done
