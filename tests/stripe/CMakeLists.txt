gfraid_test(stripe SOURCES checksum_test.cc damage_test.cc doubt_test.cc USES sim)
