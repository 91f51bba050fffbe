# `make` builds the plugin, and `make check` runs the conformance suite on it.
# To build for Windows elsewhere: make OS=Windows_NT CC=x86_64-w64-mingw32-gcc
CFLAGS ?= -O2 -Wall -Wextra

ifeq ($(OS),Windows_NT)
LIBRARY = wmk_plugin_acme.dll
else ifeq ($(shell uname),Darwin)
LIBRARY = libwmk_plugin_acme.dylib
else
LIBRARY = libwmk_plugin_acme.so
endif

$(LIBRARY): plugin.c json.h manifest.inc
	$(CC) -std=c11 $(CPPFLAGS) $(CFLAGS) -shared -fPIC -fvisibility=hidden -o $@ plugin.c

# plugin.json as a C string, so that `describe` can't drift from it.
manifest.inc: plugin.json
	tr -d '\r' < $< | sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&"/' > $@

check: $(LIBRARY)
	wmk conformance .

clean:
	rm -f $(LIBRARY) manifest.inc

.PHONY: check clean
