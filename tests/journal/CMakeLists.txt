gfraid_test(journal SOURCES intent_log_test.cc journal_test.cc recovery_test.cc replay_plan_test.cc
            USES sim)
