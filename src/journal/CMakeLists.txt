gfraid_library(journal SOURCES group_commit.cc journal.cc recovery.cc USES gfraid_metadata)
