#!/bin/bash
# NBD over TLS on loopback, with outside clients.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"

port=$((20000 + $$ % 10000))

serve() {
    need nbdinfo nbdcopy qemu-img certtool psktool jq
    make_files d 3 12M
    create 1
    start
    quietly gfraid set tank "nbd_tcp_address=127.0.0.1:$port" "$1"
    head -c "$(status .size_bytes)" /dev/urandom >data
}

# use_all_clients URI_QUERY QEMU_OBJECT
use_all_clients() {
    local secure="nbds://alice@localhost:$port/tank?$1"
    local image="driver=nbd,host=localhost,port=$port,tls-creds=tls"
    expect "$(nbdinfo --json "$secure" | jq .TLS)" true
    nbdcopy --flush data "$secure"
    expect_volume data
    nbdcopy "$secure" - | cmp - data
    qemu-img convert --object "$2,id=tls,endpoint=client" --image-opts "$image" copy
    cmp copy data

    refused TLS nbdinfo "nbd://127.0.0.1:$port"
    refused TLS qemu-img info "nbd://127.0.0.1:$port"
    expect "$(nbdinfo --json "$uri" | jq .TLS)" false
}

expect_refusal() { refused "" nbdinfo "nbds://${2-alice}@localhost:$port?$1"; }

test_shared_keys() {
    mkdir good bad
    need psktool
    quietly psktool -u alice -p good/keys.psk
    quietly psktool -u alice -p bad/keys.psk
    quietly psktool -u mallory -p bad/keys.psk
    # As an editor on Windows saves it.
    { printf '\xef\xbb\xbf\r\n'; sed 's/$/\r/' good/keys.psk; } >keys
    serve nbd_tls_psk_file=keys
    expect_refusal tls-psk-file=bad/keys.psk
    expect_refusal tls-psk-file=bad/keys.psk mallory
    use_all_clients tls-psk-file=good/keys.psk tls-creds-psk,dir=good,username=alice

    echo alice:secret >short
    refused "short:1: write each key as NAME:HEX" gfraid set tank nbd_tls_psk_file=short
    expect_refusal tls-psk-file=bad/keys.psk
}

# make_authority FOLDER fills that with the certificates of an authority, a server and a client.
make_authority() {
    local role
    mkdir "$1"
    for role in ca server client; do
        quietly certtool --generate-privkey --ecc --outfile "$1/$role-key.pem"
    done
    printf '%s\n' "cn = $1" ca cert_signing_key >template
    quietly certtool --generate-self-signed --load-privkey "$1/ca-key.pem" --template template \
        --outfile "$1/ca-cert.pem"
    for role in server client; do
        printf '%s\n' 'cn = localhost' 'dns_name = localhost' "tls_www_$role" signing_key \
            encryption_key >template
        quietly certtool --generate-certificate --load-privkey "$1/$role-key.pem" --template template \
            --load-ca-certificate "$1/ca-cert.pem" --load-ca-privkey "$1/ca-key.pem" \
            --outfile "$1/$role-cert.pem"
    done
}

test_certificates() {
    need certtool
    make_authority good
    make_authority bad
    mkdir none
    cp good/ca-cert.pem bad
    cp good/ca-cert.pem none
    serve nbd_tls_certificates=good
    expect_refusal tls-certificates=bad
    expect_refusal tls-certificates=none
    use_all_clients tls-certificates=good tls-creds-x509,dir=good
    refused none/server-cert.pem gfraid set tank nbd_tls_certificates=none
}

main "$@"
