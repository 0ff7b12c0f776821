gfraid_library(journal
               SOURCES commit_queue.cc group_commit.cc journal.cc recovery.cc replay_plan.cc
               USES gfraid_metadata)
