gfraid_test(metadata SOURCES label_edit_test.cc map_store_test.cc sum_table_test.cc md_roles_test.cc USES sim)
