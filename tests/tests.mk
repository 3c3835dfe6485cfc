# The tests. Each tests/*_test.c and tests/*_test.sh is one, and ends with a line "NAME: N passed, N failed".
TEST_BUILD ?= build/tests
TEST_JOBS ?= 2
C_TESTS := $(patsubst tests/%.c,$(TEST_BUILD)/%,$(wildcard tests/*_test.c))
SHELL_TESTS := $(wildcard tests/*_test.sh)

# These do little arithmetic, so they would take longer to optimise than to run.
LEVEL = -O1
$(addprefix $(TEST_BUILD)/,export_test ideas_test parsers_test): LEVEL = -O0
$(TEST_BUILD)/%: tests/%.c $(wildcard tests/*.h) $(SOURCES)
	@mkdir -p $(dir $@)
	$(COMPILE) $(LEVEL) $(ALL_VARIANTS) $< $(LDFLAGS) -lm -o $@

$(TEST_BUILD)/experiments/%: experiments/%.c experiments/driver.h $(SOURCES)
	@mkdir -p $(dir $@)
	$(COMPILE) $(ALL_VARIANTS) $< $(LDFLAGS) -lm -o $@

test-programs: $(TARGET) $(C_TESTS)
	@:

test:
	@$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j $(TEST_JOBS)) test-programs
	@TRAIN="$(PROGRAM)" CC="$(CC)" TEST_JOBS=$(TEST_JOBS) sh tests/run.sh $(C_TESTS) $(SHELL_TESTS)

gradcheck: $(TEST_BUILD)/gradient_test
	@$(TEST_BUILD)/gradient_test $(CHOSEN)

test-forks:
	@MAKE="$(MAKE)" sh tests/forks.sh

test-exercises: $(TARGET)
	@TRAIN="$(PROGRAM)" MAKE="$(MAKE)" CC="$(CC)" sh tests/exercises.sh

test-docs:
	@PYTHON="$(PYTHON)" sh tests/docs.sh

test-released: $(TARGET)
	@TRAIN="$(PROGRAM)" MAKE="$(MAKE)" CC="$(CC)" sh tests/released.sh

test-peers: $(TARGET) $(TEST_BUILD)/peers/dump
	TRAIN="$(PROGRAM)" DUMP="$(abspath $(TEST_BUILD)/peers/dump)" $(PYTHON) -m pytest -q -p no:cacheprovider tests/peers

# Always built anew, so that a benchmark never times an earlier ARCH or CFLAGS.
build/bench/matmul: bench/matmul.c always
	@mkdir -p $(dir $@)
	$(COMPILE) $< $(LDFLAGS) -lm -o $@

build/bench/step-%: bench/step.c always
	@mkdir -p $(dir $@)
	$(COMPILE) -DBLOCK=$* $< $(LDFLAGS) -lm -o $@

build/bench/step-mixer-%: bench/step.c always
	@mkdir -p $(dir $@)
	$(COMPILE) -DBLOCK=SEQUENTIAL -DMIXER=$* $< $(LDFLAGS) -lm -o $@

bench-mixers: $(addprefix build/bench/step-mixer-,LSTM LINEAR MAMBA)
	$(PYTHON) bench/mixers.py $(ARGS)

bench: build/bench/matmul build/bench/step-SEQUENTIAL build/bench/step-PARALLEL
	$(PYTHON) bench/training.py $(ARGS)

.PHONY: test-programs test gradcheck test-forks test-exercises test-docs test-released test-peers bench bench-mixers always
