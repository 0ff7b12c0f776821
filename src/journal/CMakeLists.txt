gfraid_library(journal
               SOURCES commit_queue.cc group_commit.cc intent_log.cc intent_recovery.cc journal.cc
                       log_scan.cc member_write.cc recovery.cc replay_plan.cc sum_replay.cc
               USES gfraid_metadata)
