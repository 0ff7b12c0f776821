gfraid_library(devices
               SOURCES access.cc claim.cc finder.cc identity.cc inquiry.cc second_path.cc
                       signature.cc sysfs.cc
               USES gfraid_engine)
target_link_libraries(gfraid_devices PRIVATE PkgConfig::blkid)
