# make page MODEL=runs/names OUT=names.html
# A program that is there is not built again, because that would drop the switches that make gave it.
page: $(if $(wildcard $(TARGET)),,$(TARGET))
	@TRAIN="$(PROGRAM)" sh tools/page.sh "$$MODEL" "$$OUT"

.PHONY: page
