# Fuzzing, and the tests under sanitizers. Part of the Makefile.
