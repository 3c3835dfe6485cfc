#!/bin/sh
# strictly.sh COMMAND...: runs it with tools that have little more than POSIX asks for, and with the ways of a Mac's.
# It needs Debian's busybox, original-awk and posh.
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
if ! busybox=$(command -v busybox) || ! awk=$(command -v original-awk) || ! shell=$(command -v posh); then
    echo "strictly.sh needs busybox, original-awk and posh" >&2
    exit 1
fi
ln -s "$shell" "$tools/sh"
ln -s "$awk" "$tools/awk"
for tool in basename cat chmod cmp cp cut date dd dirname env find grep head ln ls mkdir mkfifo mktemp mv od paste rm \
    sleep sort tail touch tr uniq xargs; do
    ln -s "$busybox" "$tools/$tool"
done

# A Mac's wc pads its numbers, and its sed takes "-" for the name of a file.
cat >"$tools/wc" <<'END'
#!/bin/sh
busybox wc "$@" | busybox sed 's/^/       /'
END
cat >"$tools/sed" <<'END'
#!/bin/sh
for word; do [ "$word" != - ] || exec busybox sed "" ./-; done
exec busybox sed "$@"
END
chmod +x "$tools/wc" "$tools/sed"
PATH=$tools:$PATH "$@"
