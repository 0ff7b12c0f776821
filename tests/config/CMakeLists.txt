gfraid_test(config SOURCES config_test.cc USES gfraid_config)
target_compile_definitions(config_test PRIVATE GFRAID_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
