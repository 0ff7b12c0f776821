gfraid_library(metadata
               SOURCES checksums.cc coverage.cc dirty_map.cc doubts.cc flusher.cc host.cc
                       label_edit.cc ledger.cc lost_bytes.cc map_store.cc md_mirror.cc member_set.cc
                       space_map.cc sum_cache.cc sum_shares.cc sum_table.cc
               USES gfraid_disk)
