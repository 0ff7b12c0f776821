gfraid_test(assembly SOURCES examine_test.cc lineage_test.cc member_plan_test.cc USES sim)
