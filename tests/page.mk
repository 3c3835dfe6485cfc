# The pages of `make page`, in Chromium. tests/page/ needs only Python's standard library.
test-page: $(TARGET) $(TEST_BUILD)/page/logits
	@TRAIN="$(PROGRAM)" LOGITS="$(abspath $(TEST_BUILD)/page/logits)" $(PYTHON) tests/page/test_page.py

$(TEST_BUILD)/page/logits: LEVEL = -O0

# make bench-page MODEL=RUN
bench-page: $(TARGET)
	@TRAIN="$(PROGRAM)" $(PYTHON) tests/page/measure.py "$$MODEL"

.PHONY: test-page bench-page
