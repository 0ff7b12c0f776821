gfraid_library(frontend
  SOURCES listener.cc request.cc segments.cc
          nbd/connection.cc nbd/protocol.cc nbd/reply_queue.cc nbd/server.cc nbd/stream.cc
  USES gfraid_volume)
