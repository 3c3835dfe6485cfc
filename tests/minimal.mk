# The checks of minimal.c, and the benchmark of what model.h adds to it.

# Its models are tiny, so it would take longer to optimise than to run.
$(TEST_BUILD)/minimal_test: tests/minimal_test.c minimal.c $(wildcard tests/*.h tests/minimal/*) $(SOURCES)
	@mkdir -p $(dir $@)
	$(COMPILE) -O0 $(ALL_VARIANTS) $< tests/minimal/bridge.c $(LDFLAGS) -lm -o $@

# make gradcheck-minimal [FILE=mine.c] [BLOCK=sequential] [POS=sinusoidal]
gradcheck-minimal:
	@mkdir -p $(TEST_BUILD)
	@$(CC) -O3 $(ARCH) $(OPENMP) $(filter -DBLOCK=% -DPOS=%,$(CHOSEN)) -iquote . -DMINIMAL="\"$(or $(FILE),minimal.c)\"" \
		tests/minimal/gradcheck.c $(LDFLAGS) -lm -o $(TEST_BUILD)/minimal_gradcheck
	@$(TEST_BUILD)/minimal_gradcheck

build/bench/beyond_minimal: bench/beyond_minimal.c always
	@mkdir -p $(dir $@)
	$(COMPILE) $(ALL_VARIANTS) $< $(LDFLAGS) -lm -o $@

.PHONY: gradcheck-minimal
