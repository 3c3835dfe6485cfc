# The tests that take longer than `make test` may, or need more than a C compiler. docs/building.md lists their needs.
SANITIZE = -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
SECONDS ?= 600
TARGETS ?=
JOBS ?= 1
FUZZ_CC ?= clang

# Leaks are not reported, because memory that lasts until exit is not freed. Two tests build programs of their own.
test-sanitized:
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:exitcode=99 UBSAN_OPTIONS=exitcode=99 \
	$(MAKE) test BIN=build/sanitized/train TEST_BUILD=build/sanitized CFLAGS="-O1 -DSANITIZED $(SANITIZE)" \
		SHELL_TESTS="$(filter-out %/ablate_test.sh %/minimal_test.sh $(if $(QUICK),%/answers_test.sh),$(SHELL_TESTS))"

RACE_CC = clang -std=c11 -g -fopenmp -fsanitize=thread
build/races/train: $(SOURCES)
	@mkdir -p build/races
	$(RACE_CC) -march=native -DSANITIZED $(ALL_VARIANTS) '-DFIRST_SWITCHES=""' train.c -lm -o $@

test-races: build/races/train
	@TRAIN="$(CURDIR)/$<" RACE_CC="$(RACE_CC)" sh tests/races.sh

build/faults: tests/faults.c tests/check.h $(SOURCES)
	@mkdir -p build
	$(CC) -std=c11 -O1 tests/faults.c -lm -o $@

test-faults: $(TARGET) build/faults
	@TRAIN="$(PROGRAM)" sh tests/run.sh build/faults tests/faults.sh

mpi-program:
	@$(MAKE) --no-print-directory MPI=1 BIN=build/mpi/train

test-mpi: $(TARGET) mpi-program
	@TRAIN="$(PROGRAM)" sh tests/mpi.sh

bench-mpi: mpi-program
	@sh bench/mpi.sh

test-ports:
	@PYTHON="$(PYTHON)" sh tests/ports.sh

$(TEST_BUILD)/parsers_test: tests/fuzz/targets.h
build/fuzz/fuzzer: $(wildcard tests/fuzz/*.[ch]) $(SOURCES)
	@mkdir -p build/fuzz
	$(FUZZ_CC) -std=c11 -O1 $(SANITIZE) -fsanitize=fuzzer $(ALL_VARIANTS) tests/fuzz/fuzzer.c -lm -o $@

fuzz: build/fuzz/fuzzer
	@sh tests/fuzz/run.sh $(SECONDS) $(JOBS) $(TARGETS)

.PHONY: test-sanitized test-races test-faults mpi-program test-mpi bench-mpi test-ports fuzz
