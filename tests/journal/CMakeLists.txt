gfraid_test(journal SOURCES recovery_test.cc replay_plan_test.cc USES sim)
