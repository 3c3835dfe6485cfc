#!/bin/sh
# Downloads Tiny Shakespeare to FILE (default: beside this script), and keeps it only if its SHA-256 is right.
set -eu
url=${URL:-https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt}
sum=${SHA256:-86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed}
file=${FILE:-$(dirname "$0")/tinyshakespeare.txt}

has() { command -v "$1" >/dev/null; }
fail() {
    echo "shakespeare: $1" >&2
    exit 1
}
is_right() { [ -f "$1" ] && [ "$(if has sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1)" = "$sum" ]; }

if ! is_right "$file"; then
    [ ! -e "$file" ] || fail "$file is there already and holds something else; move it away first"
    has curl || has wget || fail "this needs curl or wget"
    trap 'rm -f "$file.partial"' EXIT
    if has curl; then curl -fsSL -o "$file.partial" "$url"; else wget -q -O "$file.partial" "$url"; fi ||
        fail "cannot download $url"
    is_right "$file.partial" || fail "what $url gave has the wrong SHA-256"
    mv "$file.partial" "$file"
fi
echo "Tiny Shakespeare is in $file. Next: ./train $file"
