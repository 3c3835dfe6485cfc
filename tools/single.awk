# Prints a C file with each #include "..." replaced by that file. `make single` runs it.
function expand(path,    line, folder, parts) {
    while (sub(/[^\/.]+\/\.\.\//, "", path)) continue
    if (path in done) return
    folder = path
    sub(/[^\/]*$/, "", folder)
    if ((getline line <path) <= 0) {
        print "cannot read " path >"/dev/stderr"
        exit 1
    }
    print "// ======== " path
    do {
        if (line == "#pragma once") done[path] = 1
        else if (line ~ /^#include "/ && split(line, parts, "\"")) expand(folder parts[2])
        else print line
    } while ((getline line <path) > 0)
    close(path)
}

BEGIN {
    print "// All of train.c in one file, written by `make single`. Build it with:"
    print "// cc -O3 -march=native -fopenmp " math " train-single.c -lm -o train"
    print "// With Apple's clang, leave out -fopenmp."
    print "#define MODEL_VERSION \"" version "\""
    expand(ARGV[1])
}
