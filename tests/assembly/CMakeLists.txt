gfraid_test(assembly SOURCES examine_test.cc USES gfraid_assembly)
