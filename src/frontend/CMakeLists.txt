gfraid_library(frontend
               SOURCES block_device.cc device_link.cc discard_joiner.cc kernel_device.cc listener.cc
                       nbd/connection.cc nbd/device.cc nbd/protocol.cc nbd/relay.cc
                       nbd/reply_queue.cc nbd/server.cc nbd/stream.cc payload.cc request.cc
                       segments.cc ublk/control.cc ublk/device.cc ublk/queue.cc
               USES gfraid_base)

gfraid_library(tls SOURCES nbd/tls.cc USES gfraid_frontend PkgConfig::gnutls)
