gfraid_library(format SOURCES geometry.cc label.cc log_record.cc md_superblock.cc wire.cc
               USES gfraid_base PkgConfig::isal)
