gfraid_library(metadata
               SOURCES dirty_map.cc doubts.cc flusher.cc host.cc label_edit.cc ledger.cc
                       lost_bytes.cc map_store.cc md_mirror.cc member_set.cc space_map.cc
               USES gfraid_disk)
