# The tests. Each tests/*_test.c and tests/*_test.sh is one, and ends with a line "NAME: N passed, N failed".
TEST_BUILD ?= build/tests
# Tests often wait for the disk, so two cores keep three of them going.
TEST_JOBS ?= 3
C_TESTS := $(patsubst tests/%.c,$(TEST_BUILD)/%,$(wildcard tests/*_test.c))
SHELL_TESTS := $(wildcard tests/*_test.sh)

# make 3.81 takes the first pattern rule that fits, so the narrower ones come first.
$(TEST_BUILD)/experiments/%: experiments/%.c experiments/driver.h $(SOURCES)
	@mkdir -p $(dir $@)
	$(COMPILE) $(ALL_VARIANTS) $< $(LDFLAGS) -lm -o $@

# These do little arithmetic, so they would take longer to optimise than to run.
LEVEL = -O1
$(addprefix $(TEST_BUILD)/,export_test parsers_test saving_test): LEVEL = -O0
$(TEST_BUILD)/jobs_test: LEVEL =
$(TEST_BUILD)/%: tests/%.c $(wildcard tests/*.h) $(SOURCES)
	@mkdir -p $(dir $@)
	$(COMPILE) $(LEVEL) $(ALL_VARIANTS) $< $(LDFLAGS) -lm -o $@

# For `make test` these share one program. Any test may join them that defines no macro for the sources to see.
TOGETHER := $(filter $(notdir $(C_TESTS)),training_test generation_test kernels_test ideas_test text_test statistics_test \
	system_test jobs_test saving_test minimal_test planner_test split_test lessons_test)
$(TEST_BUILD)/together: $(TOGETHER:%=tests/%.c) tests/together.sh $(wildcard tests/*.h) $(SOURCES) $(TEST_BUILD)/bridge.o
	@mkdir -p $(dir $@) && sh tests/together.sh $(TOGETHER) >$@.c
	$(COMPILE) $(LEVEL) $(call if_works,-fno-inline-functions-called-once) $(ALL_VARIANTS) -Itests $@.c $(TEST_BUILD)/bridge.o $(LDFLAGS) -lm -o $@

test-programs: $(TARGET) $(C_TESTS)
	@:

# Each test starts as soon as its own program is built. The longest come first, so that no core waits at the end.
LONGEST := training_test ablate_test.sh gradient_test auto_test.sh parsers_test minimal_test minimal_test.sh export_test \
	runs_test.sh commands_test.sh compare_test.sh
ALL_TESTS := $(notdir $(C_TESTS) $(SHELL_TESTS))
TEST_RUNS := $(addprefix run-,$(filter $(ALL_TESTS),$(LONGEST)) $(filter-out $(LONGEST),$(ALL_TESTS)))
RUNNER = TRAIN="$(PROGRAM)" CC="$(CC)" TALLY="$(TEST_BUILD)/tally" sh tests/run.sh

$(filter %.sh,$(TEST_RUNS)): run-%: $(TARGET)
	@$(RUNNER) --one tests/$*

$(TOGETHER:%=run-%): run-%: $(TEST_BUILD)/together
	@$(RUNNER) --one $< $*

$(filter-out %.sh $(TOGETHER:%=run-%),$(TEST_RUNS)): run-%: $(TEST_BUILD)/%
	@$(RUNNER) --one $<

test-runs: $(TARGET) $(TEST_RUNS)
	@$(RUNNER) --total $(words $(TEST_RUNS))

test:
	@mkdir -p $(TEST_BUILD) && : >$(TEST_BUILD)/tally
	@$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j $(TEST_JOBS)) test-runs

# A compiler of two words, such as `ccache cc`, must do too.
test-posix:
	@sh tests/strictly.sh $(MAKE) --no-print-directory test CC="env $(CC)"

gradcheck:
	@$(MAKE) --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j 2) $(TEST_BUILD)/gradient_test $(TEST_BUILD)/saving_test
	@$(TEST_BUILD)/gradient_test $(CHOSEN)
	@$(TEST_BUILD)/saving_test $(CHOSEN)

test-pairs: $(TEST_BUILD)/jobs_test
	@$< all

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

build/bench/step-mixer-%: bench/step.c always
	@mkdir -p $(dir $@)
	$(COMPILE) -DBLOCK=SEQUENTIAL -DMIXER=$* $< $(LDFLAGS) -lm -o $@

build/bench/step-%: bench/step.c always
	@mkdir -p $(dir $@)
	$(COMPILE) -DBLOCK=$* $< $(LDFLAGS) -lm -o $@

bench-mixers: $(addprefix build/bench/step-mixer-,LSTM LINEAR MAMBA)
	$(PYTHON) bench/mixers.py $(ARGS)

bench: build/bench/matmul build/bench/step-SEQUENTIAL build/bench/step-PARALLEL
	$(PYTHON) bench/training.py $(ARGS)

.PHONY: $(TEST_RUNS) test-runs
.PHONY: test-programs test test-posix gradcheck test-pairs test-forks test-exercises test-docs test-released test-peers bench bench-mixers always
