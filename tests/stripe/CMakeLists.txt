gfraid_test(stripe SOURCES damage_test.cc doubt_test.cc USES sim)
