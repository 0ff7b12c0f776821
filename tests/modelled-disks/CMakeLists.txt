gfraid_test(modelled_disks SOURCES contents_test.cc models_test.cc USES gfraid_disk_models)
