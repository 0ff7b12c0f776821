gfraid_library(frontend
  SOURCES block_device.cc device_link.cc listener.cc request.cc segments.cc
          nbd/connection.cc nbd/device.cc nbd/protocol.cc nbd/reply_queue.cc nbd/server.cc
          nbd/stream.cc ublk/control.cc ublk/device.cc ublk/queue.cc
  USES gfraid_volume)
