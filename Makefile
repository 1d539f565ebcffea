# Each target installs what it needs into .env, and builds into build. See README.md.
PYTHON ?= python3
CONDA := $(CURDIR)/.env/conda
INSTALLED := .env/installed
VENV := .env/python
VULKAN_LOADER := .env/vulkan-loader
FLASHMOON := build/bin/flashmoon
VERSION := $(shell awk '/^project/ { print $$3 }' CMakeLists.txt)
ARCHIVE := flashmoon-$(VERSION)-linux-$(shell uname -m)
STAGE := build/stage
LLAMA_SOURCE := .env/llama-source
NATIVE_LLAMA := .env/llama-native/bin/llama-server
WASM := $(CURDIR)/.env/wasm
export PATH := $(CONDA)/bin:$(PATH)
# With the default shell, make starts simple commands itself, and macOS's then ignores that PATH.
SHELL := /usr/bin/env sh
# Emscripten's own clang is there too, so only the web's commands see that folder.
WEB_ENV = PATH="$(CURDIR)/web/node_modules/.bin:$(WASM)/bin:$(PATH)"
IN_WEB = cd web && export $(WEB_ENV) &&

# Most of a source's time, in the compiler and in the linter, goes to headers. Joined, they share it.
CMAKE_OPTIONS = -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_UNITY_BUILD=ON \
  -DCMAKE_UNITY_BUILD_BATCH_SIZE=12

SOFTWARE_GPU = $$(ls "$(CONDA)"/share/vulkan/icd.d/lvp_icd.*.json 2>/dev/null)
CXX_FILES = $(shell find include src cli tests examples python web/bindings \
  -name '*.h' -o -name '*.cpp')
WASM_ONLY_FILES = (web/bindings/.*|src/js/.*|src/.*(wasm|js_driver|_js))\.cpp
WEB_FILES = --config .prettierrc.json src page tests *.js ../examples/web ../bench/web/*.js \
  ../tests/server/*.mjs

BUNDLE_FILES = cmake/Install.cmake tools/bundle.py tools/crate_licences.py
# The software GPU spends most of these tests optimising shaders that then run once.
QUICK_SOFTWARE_GPU = VK_ADD_DRIVER_FILES="$(SOFTWARE_GPU)" GALLIVM_PERF=nopt
# The tests of the Python package import it from its wheel.
PYTEST = VK_ADD_DRIVER_FILES="$(SOFTWARE_GPU)" PYTHONPATH="$(CURDIR)/build/site" \
  $(VENV)/bin/python -m pytest -q -rs --numprocesses 2 --dist loadfile

MODEL ?= Qwen/Qwen3-0.6B
export FLASHMOON_TEST_DATA ?= $(CURDIR)/.env/test-data

.PHONY: build run chat serve package dist dist-npm dist-wheel dist-archive page web
.PHONY: prepare test test-native test-web test-sweeps test-data test-pytorch test-python
.PHONY: test-install test-install-quick test-families test-server test-soak
.PHONY: bench bench-python lint lint-native lint-web format clean
.NOTPARALLEL:

build: build/build.ninja
	@ninja -C build flashmoon

# A machine without a GPU gets the software one, so that the GPU kernels still run.
run: build
	@if $(FLASHMOON) devices | grep -q '^gpu:'; then $(FLASHMOON) demo; else \
	  $(MAKE) --no-print-directory $(INSTALLED)/software-gpu && \
	  VK_ADD_DRIVER_FILES="$(SOFTWARE_GPU)" $(FLASHMOON) demo; fi

chat: build
	@$(FLASHMOON) chat --model "$(MODEL)"

# SERVE passes options to the server.
serve: build
	@$(FLASHMOON) serve --model "$(MODEL)" $(SERVE)

# The npm package's files, in web/dist.
package: build/wasm/build.ninja web/node_modules/.package-lock.json
	@$(WEB_ENV) ninja -C build/wasm
	@mkdir -p web/dist/wasm && cp build/wasm/bin/*.wasm web/dist/wasm
	@$(IN_WEB) tsc

dist: dist-npm dist-wheel dist-archive

dist-npm:
	@rm -rf web/dist build/dist/*.tgz && mkdir -p build/dist
	@$(MAKE) --no-print-directory package
	@cp LICENSE web/dist
	@$(PYTHON) tools/crate_licences.py "$(CONDA)/bin/cargo" src/grammar/llguidance_crate \
	  web/dist/licenses wasm32-unknown-unknown
	@mkdir web/dist/docs && cp docs/*.md web/dist/docs
	@$(IN_WEB) npm pack --silent --pack-destination ../build/dist

dist-wheel: build/site

dist-archive: build/dist/$(ARCHIVE).tar.xz

# The chat page's static files, in build/web.
page: package
	@$(IN_WEB) vite build page --logLevel warn

web: page
	@$(IN_WEB) vite preview page

# What the linters and the tests download, but for the packages that join the compiler's prefix.
prepare: $(VENV)/lint $(VENV)/wheel $(VENV)/pytorch $(VENV)/server \
         web/node_modules/.package-lock.json $(INSTALLED)/deno test-data

test: test-native test-web

# The tests take the best adapter: a hardware GPU if there is one.
test-native: build/tests-enabled $(INSTALLED)/software-gpu test-data
	@ninja -C build
	@rm -rf build/shaders
	$(QUICK_SOFTWARE_GPU) ctest --test-dir build --verbose --parallel

# These spend minutes compiling shaders on the software GPU, and run with the sweeps.
SLOW_WEB_TESTS = tests/backward.test.js tests/fast.test.js
WEB_TESTS = $(filter-out $(SLOW_WEB_TESTS),$(patsubst web/%,%,$(wildcard web/tests/*.test.js)))
# At this width it compiles the others a third faster, and has no matrix units.
test-web: export LP_NATIVE_VECTOR_WIDTH = 128
test-web: dist-npm page $(INSTALLED)/software-gpu $(VULKAN_LOADER) $(INSTALLED)/deno test-data
	$(IN_WEB) $(QUICK_SOFTWARE_GPU) LD_LIBRARY_PATH="$(CURDIR)/$(VULKAN_LOADER)" \
	  node --test --test-concurrency=3 --test-reporter=spec $(sort $(WEB_TESTS))

# More of the random problems and the families on the GPU, each of which compiles shaders, and those
# shaders on Dawn.
SWEPT = *RandomProblems/gpu*:*Onnx*/gpu*:*TileHints*/gpu*:*Families*/gpu:*CrowdsOnAGpu*
test-sweeps: export FLASHMOON_SWEEP ?= 5
test-sweeps: build/tests-enabled package $(INSTALLED)/software-gpu $(VULKAN_LOADER) $(INSTALLED)/deno
	@ninja -C build attention_test model_test
	@rm -rf build/shaders
	$(QUICK_SOFTWARE_GPU) GTEST_FILTER='$(SWEPT)' ctest --test-dir build --verbose --parallel -R '^(attention|model)'
	$(IN_WEB) $(QUICK_SOFTWARE_GPU) LD_LIBRARY_PATH="$(CURDIR)/$(VULKAN_LOADER)" \
	  node --test --test-concurrency=2 --test-reporter=spec $(SLOW_WEB_TESTS) tests/shaders.test.js

test-data:
	@PATH="$(PATH):$(WASM)/bin" $(PYTHON) tools/fetch_test_data.py "$(FLASHMOON_TEST_DATA)"

test-pytorch: build $(INSTALLED)/software-gpu $(VENV)/pytorch test-data
	VK_ADD_DRIVER_FILES="$(SOFTWARE_GPU)" $(VENV)/bin/python -m pytest -qs -rs tests/pytorch

# FAMILIES passes options to pytest. The models at full size take 15 GB of disk and of memory.
test-families: build $(INSTALLED)/software-gpu $(INSTALLED)/llama $(LLAMA_SOURCE) $(VENV)/pytorch \
               $(VENV)/bench test-data
	$(QUICK_SOFTWARE_GPU) $(VENV)/bin/python -m pytest -qs -rs tests/families $(FAMILIES)

test-python: build/site $(INSTALLED)/software-gpu $(VENV)/pytorch test-data
	$(PYTEST) tests/python

test-soak: export SOAK_REQUESTS ?= 10000
test-soak: SERVER_TESTS = -s -k soak
test-server test-soak: build/tests-enabled build $(INSTALLED)/software-gpu $(VENV)/server \
                       web/node_modules/.package-lock.json test-data
	@$(if $(filter Linux,$(shell uname)),ninja -C build faulty_vulkan)
	GALLIVM_PERF=nopt $(PYTEST) tests/server $(SERVER_TESTS)

# The full set compiles the project from nothing four times.
test-install-quick: INSTALL_TESTS = --ignore tests/install/test_from_source.py
test-install test-install-quick: dist-wheel dist-archive $(INSTALLED)/software-gpu $(VENV)/lint \
                                 test-data
	$(PYTEST) tests/install $(INSTALL_TESTS)

# BENCH names sections and options of bench/run.py.
bench: build package test-data $(VENV)/pytorch $(VENV)/bench bench/web/node_modules/.package-lock.json \
       $(INSTALLED)/new-node $(INSTALLED)/llama $(NATIVE_LLAMA)
	@$(VENV)/bin/python bench/run.py $(BENCH)

bench-python: build/site $(VENV)/pytorch test-data
	@PYTHONPATH=build/site $(VENV)/bin/python bench/python_package.py $(BENCH)

lint: lint-native lint-web

lint-native: build/tests-enabled build/python-enabled $(INSTALLED)/lint $(VENV)/lint
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	ninja -C build all flashmoon_wgpu_lint flashmoon_llguidance_lint
	$(PYTHON) tools/tidy.py build '(src|cli|tests|examples|python)/.*\.cpp'

lint-web: package $(INSTALLED)/lint
	$(IN_WEB) prettier --check --log-level warn $(WEB_FILES) && tsc -p page
	$(WEB_ENV) eslint --config web/eslint.config.js web examples/web bench/web
	$(PYTHON) tools/tidy.py build/wasm '$(WASM_ONLY_FILES)' -std=c++20 -Iinclude -Isrc \
	  -isystem build/wasm/headers $$($(WEB_ENV) em++ --cflags -fwasm-exceptions)

format: $(INSTALLED)/lint $(INSTALLED)/rust $(VENV)/lint web/node_modules/.package-lock.json
	@$(IN_WEB) prettier --write --log-level warn $(WEB_FILES)
	@clang-format -i $(CXX_FILES)
	@for crate in src/*/*_crate; do cargo fmt --manifest-path $$crate/Cargo.toml; done
	$(VENV)/bin/ruff format .

clean:
	rm -rf build

include tools/cross.mk tools/sanitizers.mk

build/build.ninja: | $(INSTALLED)/build $(INSTALLED)/rust
	cmake -S . -B build $(CMAKE_OPTIONS) -DCMAKE_CXX_COMPILER="$(CONDA)/bin/clang++" \
	  -DCMAKE_PREFIX_PATH="$(CONDA)" -DFLASHMOON_BUNDLE_FROM="$(CONDA)" -DFLASHMOON_RUST=ON

build/wasm/build.ninja: | $(INSTALLED)/build $(INSTALLED)/wasm
	@$(WEB_ENV) emcmake cmake -S . -B build/wasm $(CMAKE_OPTIONS) -DCMAKE_PREFIX_PATH="$(WASM)"

$(INSTALLED)/wasm: | $(INSTALLED)/rust-wasm

%/node_modules/.package-lock.json: %/package-lock.json | $(INSTALLED)/wasm
	cd $* && $(WEB_ENV) npm ci --silent

$(LLAMA_SOURCE):
	$(PYTHON) tools/fetch_llama_source.py

$(NATIVE_LLAMA): | $(INSTALLED)/build $(LLAMA_SOURCE)
	$(PYTHON) tools/build_llama_bench.py

build/tests-enabled: | build/build.ninja $(INSTALLED)/test
	cmake -B build -DFLASHMOON_TESTS=ON
	@touch $@

build/python-enabled: | build/build.ninja $(VENV)/wheel
	cmake -B build -DFLASHMOON_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/bin/python" \
	  -DFLASHMOON_BUNDLE_FROM="$(CONDA)"
	@touch $@

# Ninja decides whether these are out of date, and so whether they are packed again.
$(FLASHMOON): build ;
build/python/built: build/python-enabled build
	@ninja -C build _native _native_model

# The wheel, which auditwheel tags with the oldest Linux that it runs on, and a copy unpacked.
build/site: build/python/built $(FLASHMOON) $(BUNDLE_FILES) pyproject.toml docs/python.md \
            $(wildcard python/flashmoon/*.py* python/flashmoon/*/*.py) $(if $(wildcard build/dist/*.whl),,build)
	@rm -rf $@ $(STAGE)/wheel build/dist/*.whl
	@cmake --install build --component python --strip --prefix $(STAGE)/wheel >/dev/null
	@FLASHMOON_STAGED=1 $(VENV)/bin/python -m pip wheel --quiet --no-build-isolation --no-deps \
	  --wheel-dir $(STAGE)/wheel .
	@$(VENV)/bin/auditwheel repair --wheel-dir build/dist $(STAGE)/wheel/*.whl
	@$(VENV)/bin/python -m pip install --quiet --no-deps --target $@ build/dist/*.whl

build/dist/$(ARCHIVE).tar.xz: $(FLASHMOON) $(BUNDLE_FILES)
	@rm -rf $(STAGE)/$(ARCHIVE) && mkdir -p build/dist
	@cmake --install build --component command --strip --prefix $(STAGE)/$(ARCHIVE) >/dev/null
	cd $(STAGE) && cmake -E tar cJf ../../$@ --cmake-tar-threads=0 $(ARCHIVE)

# Dawn and Deno look for the loader by name, and must not find the libraries beside it.
$(VULKAN_LOADER): | $(INSTALLED)/build
	mkdir -p $@ && ln -s ../conda/lib/libvulkan.so.1 $@

$(INSTALLED)/%: tools/packages.ini
	@$(PYTHON) tools/environment.py $*

$(VENV)/%: tools/requirements-%.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-compile --requirement $<
	@touch $@
