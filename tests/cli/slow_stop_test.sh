#!/bin/bash
# systemd kills a daemon at TimeoutStopSec, unless that goes on asking for more time.
#
# Usage: slow_stop_test.sh PROGRAM_FOLDER FUNCTION
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../interop/lib.sh"
# shellcheck source=tests/cli/fuse_disks.sh
source "$(dirname "$0")/fuse_disks.sh"

listen_as_systemd() {
    perl -MIO::Socket::UNIX -e '
        my $inbox = IO::Socket::UNIX->new(Local => "notify", Type => SOCK_DGRAM) or die "$!\n";
        $| = 1;
        print "$_\n" while sysread $inbox, $_, 4096' >notified &
    at_exit kill $!
    eventually test -S notify
}

has_asked_twice() { (($(sed -n '/^STOPPING=1/,$p' notified | grep -c ^EXTEND_TIMEOUT_USEC=) >= 2)); }

test_asks_for_time() {
    make_disks_with_one_on_fuse slow 3
    create 1
    configure 'io_deadline_seconds = 900'
    listen_as_systemd
    NOTIFY_SOCKET=$PWD/notify start
    quietly gfraid wait tank
    fill

    hang slow
    gfraid stop tank &
    eventually has_asked_twice
    unhang slow
    wait $! || fail "the stop was not clean"
    expect_state tank 'stopped [UUU]'
}

main "$@"
