gfraid_library(format
               SOURCES doubt_record.cc geometry.cc intent_record.cc label.cc label_codec.cc
                       lineage.cc log_record.cc map_sector.cc md_superblock.cc placement.cc
                       sum_table.cc wire.cc
               USES gfraid_base PkgConfig::isal)
