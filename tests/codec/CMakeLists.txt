gfraid_test(codec SOURCES matrix_test.cc USES gfraid::codec)
