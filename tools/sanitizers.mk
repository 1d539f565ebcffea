# Fuzzing, and the tests under sanitizers. Part of the Makefile.
FUZZ ?= safetensors gguf config tokenizer template attention request
FUZZ_SECONDS ?= 600
NINJA_FLAGS ?=
GPU_VARIANTS := */gpu*:*OnGpu.*:*OnAGpu
ASAN_TESTS := core attention ops model template tokenizer hub completion
TSAN_TESTS := core attention model tokenizer hub
# The tests that start threads. The random problems of attention are too slow here.
TSAN_FILTER := ParallelFor.*:Attention.Concurrent*:*Golden.*:*Generating.*:*Quantized.*:Threads.*
TSAN_FILTER := $(TSAN_FILTER):Downloads.*:*Crowds*:*Engines*

# Only this machine's best instruction set is compiled. The fuzzers and test-asan share one tree.
ONE_SIMD_TARGET := -march=native -DHWY_COMPILE_ONLY_STATIC
asan_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS \
  -fsanitize=fuzzer-no-link $(ONE_SIMD_TARGET)
tsan_FLAGS := -fsanitize=thread $(ONE_SIMD_TARGET)

# The library turns a failed allocation of a tensor into an Error.
SANITIZER_ENV := ASAN_OPTIONS=allocator_may_return_null=1:detect_leaks=1 \
  TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1 UBSAN_OPTIONS=print_stacktrace=1

.PHONY: fuzz test-asan test-tsan

# A corpus grows from run to run in build/fuzz/corpus. An input that fails is left in build/fuzz.
fuzz: build/asan/build.ninja
	@ninja $(NINJA_FLAGS) -C build/asan $(FUZZ:%=fuzz_%)
	@$(PYTHON) tests/fuzz/write_seeds.py build/fuzz/corpus
	@for name in $(FUZZ); do \
	  $(SANITIZER_ENV) build/asan/bin/fuzz_$$name build/fuzz/corpus/$$name \
	    -dict=build/fuzz/corpus/$$name.dict -max_total_time=$(FUZZ_SECONDS) -max_len=8192 \
	    -timeout=20 -malloc_limit_mb=1024 -print_final_stats=1 \
	    -artifact_prefix=build/fuzz/$$name- || exit; \
	done

test-asan: build/asan/build.ninja test-data
	@ninja $(NINJA_FLAGS) -C build/asan $(ASAN_TESTS:%=%_test)
	@for name in $(ASAN_TESTS); do \
	  $(SANITIZER_ENV) no_proxy=127.0.0.1 build/asan/tests/$${name}_test --gtest_brief=1 \
	    --gtest_filter='-$(GPU_VARIANTS)' || exit; \
	done

test-tsan: build/tsan/build.ninja test-data
	@ninja $(NINJA_FLAGS) -C build/tsan $(TSAN_TESTS:%=%_test)
	@for name in $(TSAN_TESTS); do \
	  $(SANITIZER_ENV) no_proxy=127.0.0.1 build/tsan/tests/$${name}_test --gtest_brief=1 \
	    --gtest_filter='$(TSAN_FILTER)-$(GPU_VARIANTS)' || exit; \
	done

build/asan/build.ninja build/tsan/build.ninja: build/%/build.ninja: \
    | $(INSTALLED)/build $(INSTALLED)/test $(INSTALLED)/sanitizers
	cmake -S . -B build/$* -G Ninja -DCMAKE_CXX_COMPILER="$(CONDA)/bin/clang++" \
	  -DCMAKE_PREFIX_PATH="$(CONDA)" -DCMAKE_BUILD_TYPE=Sanitized \
	  -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -fno-omit-frame-pointer $($*_FLAGS)" \
	  -DFLASHMOON_TESTS=ON -DFLASHMOON_WEBGPU=OFF -DFLASHMOON_TOOLS=OFF -DFLASHMOON_INSTALL=OFF
