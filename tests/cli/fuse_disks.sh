# shellcheck shell=bash
# Members that can be made to hang or to fail, for scripts built on interop/lib.sh.
# Each is a file on FUSE, which nbdfuse reads from an nbdkit of its own.

need_fuse_disks() {
    need nbdkit nbdfuse fusermount3 perl
    [[ -w /dev/fuse ]] || skip "FUSE cannot be used here"
}

# fuse_disk NAME FILE makes NAME/disk a path to the bytes of FILE, until the test ends.
fuse_disk() {
    local name=$PWD/$1 server
    mkdir "$name"
    nbdkit --foreground --unix "$name.sock" --pidfile "$name.server" --filter=pause --filter=error \
        file "$2" pause-control="$name.pause" \
        error-pread=EIO error-pread-rate=100% error-pread-file="$name.unreadable" &>"$name.log" &
    server=$!
    at_exit kill "$server"
    await_file "$name.server" "$server" || fail "nbdkit did not start: $(<"$name.log")"
    nbdfuse --pidfile "$name.client" "$name/disk" --unix "$name.sock" &>>"$name.log" &
    await_file "$name.client" $! || skip "FUSE cannot be mounted here: $(<"$name.log")"
    at_exit remove_fuse_disk "$name"
}

# These take the NAME of a fuse_disk.
hang() { tell_pause_filter "$1" p; }
unhang() { tell_pause_filter "$1" r; }
fail_reads() { touch "$1.unreadable"; }
heal_reads() { rm -f "$1.unreadable"; }
# Worse than `hang`: the file system does not even answer open, stat or close.
freeze() { kill -STOP "$(<"$1.client")"; }
thaw() { kill -CONT "$(<"$1.client")"; }

remove_fuse_disk() {
    thaw "$1"
    unhang "$1"
    gfraid stop tank
    fusermount3 -u -z "$1"
}

# await_file FILE PID fails if the process ends before it has written the file.
await_file() {
    until [[ -s $1 ]]; do
        kill -0 "$2" 2>/dev/null || return
        sleep 0.05
    done
}

tell_pause_filter() {
    perl -MIO::Socket::UNIX -e '
        my $filter = IO::Socket::UNIX->new(Peer => $ARGV[0]) or die "$ARGV[0]: $!\n";
        syswrite $filter, $ARGV[1];
        sysread $filter, my $answer, 1' "$1.pause" "$2"
}

# make_disks_with_one_on_fuse NAME COUNT sets `disks`, whose first is the fuse_disk NAME.
make_disks_with_one_on_fuse() {
    need_fuse_disks
    make_files d "$2" 12M
    mkdir hidden  # Or the search for members would find the file itself.
    mv d0 hidden
    fuse_disk "$1" hidden/d0
    # shellcheck disable=SC2034  # For the caller.
    disks[0]=$1/disk
}
