#!/bin/sh
# One source on every compiler and target that an x86-64 Debian can build for, and each way of shipping it.
# Every build is free of warnings; every one that can run here trains, agrees on a loss, and passes the kernels' test.
# shellcheck disable=SC2086 # $tiny and $runner are lists of words
# shellcheck source=tests/runs.sh
. "$(dirname "$0")/runs.sh"
unset MAKEFLAGS MAKELEVEL CC CFLAGS BUILDS_ARE_SHARED
export OMP_NUM_THREADS=2
warnings="-Wall -Wextra -Wshadow -Wpedantic -Wno-missing-field-initializers -Werror"
recipe="--layers 2 --heads 2 --width 36 --context 20 --batch 3 --steps 8 --precision fp32"

# port NAME RUNNER MAKE-ARGUMENT...: RUNNER is `env`, an emulator, or `none` to compile only.
port() {
    name=$1 runner=$2
    shift 2
    make -s -C "$root" BIN="$work/$name/train" CFLAGS="-O2 $warnings" "$@" || return
    [ "$runner" = none ] && return
    $runner "$name/train" text.txt $recipe --out "$name/run" || return
    make -s -C "$root" TEST_BUILD="$work/$name" "$@" CFLAGS= "$work/$name/kernels_test" && $runner "$name/kernels_test"
}
# in_turn NAME ARGUMENT...: each of the two workers takes the next port that the other has not.
in_turn() { mkdir "$1" 2>/dev/null && port "$@" >"$1/log" 2>&1 && touch "$1/passed"; }
all_ports() {
    in_turn neon "qemu-aarch64" CC=aarch64-linux-gnu-gcc ARCH=-march=armv8-a LDFLAGS=-static
    in_turn neon-dot "qemu-aarch64" CC=aarch64-linux-gnu-gcc ARCH=-march=armv8.2-a+dotprod LDFLAGS=-static CFLAGS="-O1 $warnings"
    in_turn gcc env CC=gcc CFLAGS="-O1 $warnings" # `make test` has -O2, and the single file -O3
    in_turn clang env CC=clang OPENMP=-fopenmp
    in_turn gcc-plain-x86-64 env CC=gcc ARCH=-march=x86-64 CFLAGS="-Og $warnings" # the build by hand, below, has -O2
    in_turn clang-avx2-no-openmp env CC=clang ARCH=-march=x86-64-v3 OPENMP=-fopenmp-simd
    in_turn musl env CC=musl-gcc CFLAGS="-O0 $warnings" LEVEL=-Og # only its libc differs
    in_turn gcc-avx512 none CC=gcc ARCH=-march=sapphirerapids CFLAGS="-O1 $warnings"
    in_turn clang-avx512 none CC=clang ARCH=-march=sapphirerapids
}
all_ports &
all_ports
wait
passed_port() { cat "$1/log" && [ -e "$1/passed" ]; }
for log in */log; do check "${log%/log} builds without warnings, and passes" passed_port "${log%/log}"; done

# wide_kernels COMPILER: AVX-512's tiles and shuffles, on whatever instructions this machine has.
wide_kernels() {
    make -s -C "$root" TEST_BUILD="$work/wide-$1" CC="$1" CPPFLAGS="-DVECTOR_BYTES=64 -Wno-psabi" \
        "$work/wide-$1/kernels_test" && "wide-$1/kernels_test"
}
# native_kernels FLAG ARCH: instructions that this machine's own build passes over.
native_kernels() {
    make -s -C "$root" TEST_BUILD="$work/$1" ARCH="$2" "$work/$1/kernels_test" && "$1/kernels_test"
}
# check_with FLAG WHAT COMMAND...: only on a CPU that has the flag.
check_with() {
    flag=$1
    shift
    if grep -qw "$flag" /proc/cpuinfo; then check "$@"; else skip "$1: this CPU has no $flag"; fi
}
check_with avx_vnni "the kernels work with 256-bit VNNI" native_kernels avx_vnni "-march=x86-64-v3 -mavxvnni"
check_with avx512_vnni "the kernels work with AVX-512 that has no VNNI" native_kernels avx512_vnni -march=x86-64-v4
if ! grep -qw avx512f /proc/cpuinfo; then # or else the ports above had them
    for compiler in gcc clang; do check "$compiler's kernels work with 512-bit vectors" wide_kernels "$compiler"; done
    skip "the kernels work with AVX-512 itself: this CPU has no avx512f"
fi
check "the gradient check works with two doubles to a vector" \
    make -s -C "$root" TEST_BUILD="$work/narrow" ARCH=-march=x86-64 gradcheck BLOCK=parallel POS=rotary MIXER=attention

# ---- macOS, which is not here. zig has its headers and libraries, so the program can be compiled and linked for it.
zig="${PYTHON:-python3} -m ziglang"
if $zig version >/dev/null 2>&1; then
    check "it links for macOS" make -s -C "$root" BIN="$work/macos" CC="$zig cc -target aarch64-macos" ARCH= OPENMP= CFLAGS=-O0
    check "into a Mach-O program" equal "$(od -An -tx1 -N4 macos | tr -d ' ')" cffaedfe
    $zig cc -target aarch64-macos -std=c11 -E -x c "$root/lib/base/output.h" >output.i 2>/dev/null
    check "whose saves ask for F_FULLFSYNC, which is 51" grep -q 'fcntl(descriptor, 51)' output.i
else
    skip "it links for macOS: there is no ziglang in ${PYTHON:-python3}"
fi

# A stand-in for a Mac: a clang that takes -fopenmp only as Apple's does, and a Homebrew that is empty at first.
mkdir -p mac brew/bin brew/opt
cat >mac/cc <<'END'
#!/bin/sh
case " $* " in *" -Xpreprocessor -fopenmp "*) ;; *" -fopenmp "*) exit 1 ;; esac
exec clang "$@"
END
printf '#!/bin/sh\necho Darwin\n' >mac/uname
printf '#!/bin/sh\necho "%s"\n' "$work/brew" >mac/brew
chmod +x mac/*
on_mac() { PATH=$work/mac:$PATH make -C "$root" BIN="$work/mac/train" CFLAGS=-O0 "$@"; }
on_mac -n >mac.out
check "without Homebrew's OpenMP, make names the command for it" grep -q 'one core.*brew install libomp && make' mac.out
ln -s "$(command -v gcc)" brew/bin/gcc-15
on_mac -n >mac.out
check "it finds Homebrew's gcc" grep -q "^$work/brew/bin/gcc-15 .* -fopenmp " mac.out
on_mac -n CC=cc >mac.out
check "but keeps a compiler that was given" grep -q 'one core' mac.out
mkdir -p brew/opt/libomp/lib
ln -s "$(dirname "$(clang -print-file-name=include/omp.h)")" brew/opt/libomp/include
ln -s "$(clang -print-file-name=libomp.so.5)" brew/opt/libomp/lib/libomp.so
check "it builds with Homebrew's libomp" on_mac
cp check.out mac.out
check "and Apple's compiler" grep -q '^cc .*-Xpreprocessor -fopenmp' mac.out
check "into a program with threads" sh -c 'mac/train --version | grep "^threads: 2"'

echo '#include "lib/base/build.h"' | gcc -I "$root" -E -D__APPLE__ - >apple.i
check "a Mac's gcc is given no priority for a constructor" equal "$(grep -o '__((constructor[^ ]*' apple.i)" '__((constructor))'

# flags_for TARGET: the flag for the CPU that make gives to a stand-in, which takes any flag, as real compilers do.
flags_for() {
    printf '#!/bin/sh\necho %s\n' "$1" >stand-in
    chmod +x stand-in
    make -n -C "$root" BIN="$work/unbuilt" CC="$work/stand-in" OPENMP= | grep -oE -e '-m(arch|cpu)=native' | sort -u
}
for target in arm64-apple-darwin24.0.0 aarch64-unknown-linux-gnu; do
    check "$target is built for its dot products" equal "$(flags_for $target)" -mcpu=native
done
for target in x86_64-apple-darwin21.6.0 x86_64-linux-gnu; do
    check "$target is built for its AVX" equal "$(flags_for $target)" -march=native
done

# make 3.81 takes the first pattern rule that fits, and later ones the narrowest. So no rule may follow a wider one.
narrow_rules_come_first() {
    make -npq -C "$root" clean | awk -F % '/^[^ \t#%:]+%:/ {
        for (wider in seen) if (index($1, wider) == 1) { print $0 " follows " wider "%"; late = 1 }
        seen[$1]; rules++ }
        END { exit late || !rules }'
}
check "make 3.81 would take the same pattern rules" narrow_rules_come_first

# `make test-posix` runs all the tests in this way.
for script in "$root"/tests/*.sh "$root"/tools/*.sh "$root"/bench/*.sh "$root"/data/*.sh; do
    check "a strict shell parses ${script#"$root"/}" posh -n "$script"
done
# shellcheck disable=SC2016
check "bash 3.2 needs an opening bracket on a pattern inside \$( )" lacks '\$\(case [^ ]+ in [^(]' "$root"/t*/*.sh
check "the single file can be made with strict tools" \
    sh "$root/tests/strictly.sh" make -s -C "$root" single SINGLE="$work/strict.c"
check "and a test passes with them" env TRAIN="$work/gcc/train" sh "$root/tests/strictly.sh" sh "$root/tests/text_test.sh"

# Where OpenMP pins threads, two places on one core count once.
threads_with() { env -u OMP_NUM_THREADS "$@" gcc/train --version | grep '^threads'; }
cpu=$(sed -n 's/^Cpus_allowed_list:[^0-9]*\([0-9]*\).*/\1/p' /proc/self/status)
check "OMP_PROC_BIND leaves the count of threads alone" equal "$(threads_with OMP_PROC_BIND=true)" "$(threads_with)"
check "and cores are counted, not places" equal "$(threads_with OMP_PLACES="{$cpu},{$cpu}")" "$(threads_with OMP_NUM_THREADS=1)"

# ---- By hand, as one file, from the tarball and from a clone
build_each_once
# shipped NAME: installs from the folder NAME-source into NAME.
shipped() { make -s -C "$1-source" install PREFIX="$work/$1" CFLAGS=-O0 && mv "$1/bin/train" "$1/train"; }
unpack() { mkdir "$2" && tar -xzf "$1"/train-*.tar.gz -C "$2" --strip-components 1; }
mkdir plain single
cc -O2 "$root/train.c" -lm -o plain/train >plain.log 2>&1 &
check "make single" make -s -C "$root" single SINGLE="$work/single/all.c"
cp single/all.c single/train-single.c
check "and is the same as with strict tools" alike single/all.c strict.c
check "the single file builds by its own first lines" sh -c "cd single && $(sed -n 's|^// \(cc .*\)|\1|p' single/all.c) $warnings"
check "into a program that is not slow" sh -c "single/train bench --steps 1 2>&1 | grep -c . | grep -x 1"
check "cc -O2 train.c -lm builds" wait $!
check "and says nothing" [ ! -s plain.log ]
plain/train bench --steps 1 --layers 1 --batch 1 >/dev/null 2>slow.err
check_with avx2 "but says once that it is slow" equal "$(grep -c 'for no particular CPU' slow.err)" 1
train=qemu-x86_64
refuses 1 'built for a newer CPU' -cpu Nehalem clang-avx2-no-openmp/train --version
refuses 1 'built for a newer CPU' -cpu Nehalem gcc-avx512/train --version
(unset OMP_WAIT_POLICY && valgrind --tool=none -v gcc-plain-x86-64/train --version >valgrind.out 2>&1)
check "under valgrind it stays to the end" sh -c "sed -n '/^threads/,\$p' valgrind.out | grep -q '^==[0-9]*=='"
(unset OMP_WAIT_POLICY && strace -e trace=execve gcc/train --version >strace.out 2>&1)
check "and under a tracer it starts once" equal "$(grep -c '^execve' strace.out)" 1
check "make dist" make -s -C "$root" dist RELEASE=train-test
mv "$root/train-test.tar.gz" .
unpack . tarball-source
check "make dist works from the tarball" make -s -C tarball-source dist
unpack tarball-source again && rm tarball-source/train-*.tar.gz
check "and packs the same files" diff -r -x build tarball-source again
check "make install from the tarball" shipped tarball
make -s -C "$root" BIN="$work/other" CFLAGS=-O0 BLOCK=sequential POS=learned
./other text.txt $recipe --out other-run >/dev/null 2>&1
for command in "sample other-run --draft gcc/run" "eval other-run text.txt" "export other-run --hf other-hf" \
    "sample gcc/run --draft other-hf" "text.txt --init other-hf --steps 2 --out tuned" "resume other-run --steps 9"; do
    check "the installed program takes any switches: $command" tarball/train $command
done
check "and a draft of other switches leaves greedy text alone" equal \
    "$(tarball/train sample other-run --draft gcc/run --temperature 0 --tokens 60)" "$(./other sample other-run --temperature 0 --tokens 60)"
make -s -C tarball-source install PREFIX="$work/neox" CFLAGS=-O0 BLOCK=neox
check "it trains new models with those that it was built with" sh -c "neox/bin/train --version | grep BLOCK=neox"
others="plain single tarball"
if [ -e "$root/.git" ]; then
    git clone -q "$root" clone-source
    check "the tarball lacks nothing that is committed" [ -z "$(diff -rq -x .git -x .ci clone-source again | grep '^Only in clone')" ]
    check "make install from a clone" shipped clone
    others="$others clone"
else
    skip "the checks of a clone: this is no git repository"
fi
rm -rf ./*-source
for name in $others; do check "$name trains" "$name/train" text.txt $recipe --out "$name/run"; done

# ---- All agree, on one saved model and on what they trained themselves
head -c 2000 text.txt >held.txt
train=gcc/train
wanted=$(loss_of gcc/run held.txt)
$train text.txt $recipe --precision int8 --out narrow >/dev/null 2>&1
cp -R narrow narrow-end
$train resume narrow-end --steps 10 >/dev/null 2>&1
for run in */run; do
    name=${run%/run} runner=env
    [ "${name%-dot}" = neon ] && runner=qemu-aarch64
    rm -rf moved && cp -R narrow moved
    check "$name resumes a run in int8" $runner "$name/train" resume moved --steps 10
    check "in int8" equal "$(saved moved --precision)" int8
    check "to the same loss" near "$(saved moved final_loss)" "$(saved narrow-end final_loss)" 2e-3
    here=$($runner "$name/train" eval gcc/run held.txt --json | sed 's/.*"loss": \([^,]*\),.*/\1/')
    check "$name evaluates gcc's model alike" near "$here" "$wanted" 1e-5
    check "$name trains the same model" near "$(loss_of "$run" held.txt)" "$wanted" 1e-4
done
report
