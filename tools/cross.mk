# The CPU library's tests on other platforms, in emulators. Part of the Makefile.
# docs/building.md names the compilers and emulators that must be installed.
.PHONY: test-arm test-windows

test-arm: build/arm/build.ninja test-data
	ninja -C build/arm check

test-windows: build/windows/build.ninja
	WINEPREFIX="$(CURDIR)/build/windows/wine" WINEPATH="$(CURDIR)/.env/for-windows/Library/bin" \
	  WINEDEBUG=-all ninja -C build/windows check

build/arm/build.ninja build/windows/build.ninja: build/%/build.ninja: | $(INSTALLED)/build \
    $(INSTALLED)/test $(INSTALLED)/for-%
	cmake -S tests/cross -B build/$* -G Ninja --toolchain $*.cmake -Wno-deprecated \
	  -DCMAKE_BUILD_TYPE=Release \
	  -DHOST_PREFIX="$(CONDA)" -DCMAKE_PREFIX_PATH="$(CURDIR)/.env/for-$*;$(CURDIR)/.env/for-$*/Library"
