# The checks of minimal.c, and the benchmark of what model.h adds to it.

# minimal.c has names of the real program's, so it is compiled apart. Its models are too tiny to be worth optimising.
$(TEST_BUILD)/bridge.o: minimal.c $(wildcard tests/minimal/*)
	@mkdir -p $(dir $@)
	$(filter-out -Xpreprocessor -fopenmp,$(COMPILE)) -O0 -c tests/minimal/bridge.c -o $@

$(TEST_BUILD)/minimal_test: tests/minimal_test.c $(TEST_BUILD)/bridge.o $(wildcard tests/*.h) $(SOURCES)
	$(COMPILE) -O0 $(ALL_VARIANTS) $< $(TEST_BUILD)/bridge.o $(LDFLAGS) -lm -o $@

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
