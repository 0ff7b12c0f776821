add_library(gfraid_codec STATIC codec.cc matrix.cc self_test.cc transform.cc)
add_library(gfraid::codec ALIAS gfraid_codec)
target_compile_features(gfraid_codec PUBLIC cxx_std_20)
target_include_directories(gfraid_codec PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gfraid_codec PRIVATE PkgConfig::isal Threads::Threads)
