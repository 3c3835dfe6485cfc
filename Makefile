# make                              build ./train
# make BLOCK=sequential POS=none    with other switches for new models (BIN=path puts the program elsewhere)
# make run | test | install         train on the bundled stories | test | copy to PREFIX/bin
# make minimal                      build ./minimal, the whole algorithm in one short file; takes BLOCK and POS
# make MPI=1 | single | dist        for mpirun | as one C file | as a tarball; docs/building.md has the rest
BIN ?= train
PREFIX ?= /usr/local
PYTHON ?= python3
ifeq ($(MPI),1)
CC = mpicc
CLUSTER = -DWITH_MPI
endif

# The flags $(1), if this compiler takes all of them. The first probe is quick; the second also links a program.
if_works = $(shell $(CC) -Werror $(1) -fsyntax-only -x c /dev/null >/dev/null 2>&1 && echo '$(1)')
if_links = $(shell f=`mktemp` && echo 'int main(void) { return 0; }' | \
	$(CC) -Werror -x c - $(1) -o "$$f" >/dev/null 2>&1 && echo '$(1)'; rm -f "$$f")
# Whether the compiler $(1) gives threads with the flags $(2) and the libraries $(3). musl-gcc links an OpenMP that cannot
# load, so the probe is run, unless nothing from this compiler runs here.
has_openmp = $(shell exec 2>/dev/null; f=`mktemp`; \
	try() { echo "int main(void) { return $$1; }" | $(1) -x c - $$2 -o "$$f"; }; \
	try 'omp_get_level()' '$(2) -include omp.h $(3)' && { "$$f" || { try 0 && ! "$$f"; }; } && echo yes; rm -f "$$f")
ifeq ($(origin OPENMP),undefined)
OPENMP := $(if $(call has_openmp,$(CC),-fopenmp),-fopenmp)
# Apple's clang has no OpenMP of its own. It can use Homebrew's libomp, or else Homebrew's gcc can take its place.
ifeq ($(OPENMP),)
BREW := $(or $(HOMEBREW_PREFIX),$(shell brew --prefix 2>/dev/null),$(wildcard /opt/homebrew),/usr/local)
BREW_OPENMP := -Xpreprocessor -fopenmp -I$(BREW)/opt/libomp/include
BREW_LIBOMP := -L$(BREW)/opt/libomp/lib -Wl,-rpath,$(BREW)/opt/libomp/lib -lomp
BREW_GCC := $(if $(filter default,$(origin CC)),$(lastword $(sort $(wildcard $(BREW)/bin/gcc-[1-9][0-9]))))
ifneq ($(and $(wildcard $(BREW)/opt/libomp),$(call has_openmp,$(CC),$(BREW_OPENMP),$(BREW_LIBOMP))),)
OPENMP := $(BREW_OPENMP)
override LDFLAGS += $(BREW_LIBOMP)
else ifneq ($(and $(BREW_GCC),$(call has_openmp,$(BREW_GCC),-fopenmp)),)
CC := $(BREW_GCC)
OPENMP := -fopenmp
else
OPENMP := $(call if_works,-fopenmp-simd)
endif
endif
endif
FOR_THREADS = $(if $(filter Darwin,$(shell uname)),run: brew install libomp && make,use gcc or install clang's libomp.)
ifeq ($(origin ARCH),undefined)
# On ARM, clang takes -march=native and leaves out the dot products; on x86, gcc takes -mcpu=native and leaves out AVX.
IS_X86 := $(filter x86_64% amd64%,$(shell $(CC) -dumpmachine 2>/dev/null))
ARCH := $(call if_works,$(if $(IS_X86),-march=native -mprefer-vector-width=512,-mcpu=native))
# Below -O2, gcc needs this to clear the wide registers before a call. Without it, libm is ten times slower on Intel.
ARCH += $(call if_works,-fexpensive-optimizations)
endif
# gcc's -O2 runs as fast as its -O3 once it may vectorise any loop. The passes that are turned off here take a quarter
# of the time to compile, and do not make a step faster.
GCC_FLAGS = -O2 -ftree-loop-vectorize -fvect-cost-model=dynamic -fno-inline-functions -fno-schedule-insns -fno-schedule-insns2 -fno-gcse \
	-fno-tree-pre -fno-code-hoisting -fno-tree-slp-vectorize -fno-tree-vrp
ifeq ($(origin CFLAGS),undefined)
CFLAGS := $(or $(call if_works,$(GCC_FLAGS)),-O2)
# With link-time optimisation, gcc compiles the one translation unit in pieces, on all cores. Small pieces keep the
# cores evenly busy. clang, which would gain nothing, refuses these flags.
LTO ?= $(call if_links,-flto=auto --param=lto-min-partition=5000)
endif
# These let loops vectorise, and unlike -ffast-math they reorder no sum and keep NaN and infinity.
MATH = -ffp-contract=fast -fno-math-errno -fno-trapping-math

# Each line `SWITCH(NAME, VALUE, ...)` of model.h is a make variable.
OPEN := (
CLOSE := )
SWITCHES := $(shell sed -n 's/^SWITCH[$(OPEN)]\([A-Za-z0-9_]*\),.*/\1/p' model.h)
values_of = $(shell sed -n 's/^SWITCH[$(OPEN)]$(1),\([^$(CLOSE)]*\).*/\1/p' model.h | tr -d , | tr A-Z a-z)
checked = $(or $(filter $(call values_of,$(1)),$(shell echo '$($(1))' | tr A-Z a-z)),\
	$(error $(1)=$($(1)) is not one of: $(call values_of,$(1))))
CHOSEN := $(foreach s,$(SWITCHES),$(if $($(s)),-D$(s)=$(shell echo $(call checked,$(s)) | tr a-z A-Z)))
# Every switch is a variable, so that the program opens any model. Those given to make choose the models that it starts.
ALL_VARIANTS := -DSWITCHES_VARY $(foreach s,$(SWITCHES),-D$(s)=$(s))
FIRST_SWITCHES := $(strip $(foreach s,$(SWITCHES),$(if $($(s)),$(s)=$(call checked,$(s)))))
FORM = $(ALL_VARIANTS) "-DFIRST_SWITCHES=\"$(FIRST_SWITCHES)\""
SOURCES := train.c model.h $(sort $(wildcard parts/*.h lib/*/*.h))
MODEL_VERSION := $(firstword $(shell cat $(SOURCES) | cksum))

COMPILE = $(CC) -std=c11 $(ARCH) $(OPENMP) $(MATH) $(CPPFLAGS) $(CFLAGS)
BUILD = $(COMPILE) $(CLUSTER) $(FORM) -DMODEL_VERSION=\"$(MODEL_VERSION)\" train.c $(LDFLAGS) -lm
PROGRAM = $(if $(filter /%,$(firstword $(BIN))),,$(CURDIR)/)$(BIN)
NOTHING :=
TARGET := $(subst $(NOTHING) ,\ ,$(BIN))

# The program is out of date when the command that built it differs, whatever the files' times say.
STAMP := build/command-$(firstword $(shell echo '$(PROGRAM)' | cksum))
ifneq ($(shell cat $(STAMP) 2>/dev/null),$(shell echo $(BUILD)))
.PHONY: $(TARGET)
endif

$(TARGET): $(SOURCES)
	@mkdir -p build "`dirname "$(PROGRAM)"`" && rm -f $(STAMP)
	$(BUILD) $(LTO) -o "$(BIN)"
	@echo $(BUILD) >$(STAMP)
	@$(if $(filter -fopenmp,$(OPENMP)),:,echo "Built without OpenMP, so it uses one core. For threads, $(FOR_THREADS)" >&2)

run: $(TARGET)
	"$(if $(filter /%,$(firstword $(BIN))),,./)$(BIN)" data/stories.plain.txt --minutes 0.8 --vocab 2048 $(ARGS)

# Always built anew, which is quick, so that it follows BLOCK and POS.
minimal: minimal.c
	$(CC) -O3 $(ARCH) $(OPENMP) $(filter -DBLOCK=% -DPOS=%,$(CHOSEN)) minimal.c $(LDFLAGS) -lm -o minimal

shakespeare:
	sh data/shakespeare.sh

install:
	@$(MAKE) --no-print-directory BIN=build/installed/train
	mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 build/installed/train "$(DESTDIR)$(PREFIX)/bin/train"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/train"

ablate:
	@MAKE="$(MAKE)" SWITCHES="$(SWITCHES)" SOURCES="$(SOURCES)" COMPILE='$(subst ',,$(COMPILE))' exec sh tools/ablate.sh

SINGLE ?= train-single.c
single:
	awk -v version=$(MODEL_VERSION) -v math="$(MATH)" -f tools/single.awk train.c >"$(SINGLE)"

RELEASE := train-$(shell sed -n 's/^.define VERSION "\(.*\)"/\1/p' $(SOURCES))
RELEASED = $(wildcard Makefile LICENSE *.md *.toml .clang-* .gitignore minimal.c train.c model.h bench data docs experiments lib parts tests tools)
dist:
	rm -rf build/$(RELEASE) && mkdir -p build/$(RELEASE) && cp -R $(RELEASED) build/$(RELEASE)
	find build/$(RELEASE) \( -name tinyshakespeare.txt -o -name __pycache__ \) -prune -exec rm -rf {} +
	tar -czf $(RELEASE).tar.gz -C build $(RELEASE) && rm -rf build/$(RELEASE)

clean:
	rm -rf build && rm -f "$(BIN)" minimal train-single.c $(RELEASE).tar.gz

include $(wildcard tools/*.mk)

# tests.mk comes first, because the others use its variables.
include $(wildcard tests/tests.mk) $(filter-out tests/tests.mk,$(wildcard tests/*.mk))

.PHONY: minimal run shakespeare install uninstall ablate single dist clean
