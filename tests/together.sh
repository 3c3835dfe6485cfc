#!/bin/sh
# together.sh NAME...: prints one C file that holds each tests/NAME.c, so that what they include is compiled once.
# Its program runs the test that its argument names. A test's main gets the test's name in front, and so does each of
# its static names that another file has too.
static_names() { sed -n 's/^static [^=([;]*[ *]\([A-Za-z_][A-Za-z0-9_]*\) *[=([;].*/\1/p' "$@"; }
taken_twice=$(static_names train.c model.h parts/*.h lib/*/*.h tests/*.[ch] | sort | uniq -d)

sed -n 's|^#include "|&../|p' train.c # before training.h, which renames whatever is called main
echo 'static int train_main(int count, char **words); // static, so that the commands that no test calls are dropped'
echo '#include "training.h"'
# The tests' own loops are short, and take longer to optimise than to run.
printf '#if defined(__OPTIMIZE__) && !defined(__clang__)\n#pragma GCC optimize("Og")\n#endif\n'
for test; do
    clashes=$(static_names "tests/$test.c" | grep -Fx "$taken_twice")
    for name in $clashes; do echo "#define $name ${test}_$name"; done
    echo "#define main(...) ${test}_main(__VA_ARGS__)"
    echo "#include \"$test.c\""
    for name in main $clashes; do echo "#undef $name"; done
done

echo 'int main(int count, char **words) {'
for test; do
    arguments=$(sed -n 's/^int main(int.*/count - 1, words + 1/p' "tests/$test.c")
    echo "    if (count >= 2 && !strcmp(words[1], \"$test\")) return ${test}_main($arguments);"
done
echo '    return 2;'
echo '}'
