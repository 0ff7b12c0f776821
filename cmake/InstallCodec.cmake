# Installs the codec as the CMake package "gfraid", in the install component "codec".

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gfraid)

install(TARGETS gfraid_codec EXPORT gfraidTargets COMPONENT codec
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/gfraid TYPE INCLUDE COMPONENT codec)
install(EXPORT gfraidTargets NAMESPACE gfraid:: DESTINATION ${package_dir} COMPONENT codec)

configure_file(${CMAKE_CURRENT_LIST_DIR}/gfraidConfig.cmake.in gfraidConfig.cmake @ONLY)
write_basic_package_version_file(gfraidConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gfraidConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/gfraidConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT codec)
