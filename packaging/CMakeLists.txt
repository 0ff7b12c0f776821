# What `cmake --install` and the .deb hold, beside the codec library (cmake/InstallCodec.cmake).
# No file names the prefix: systemd and udev search both /usr and /usr/local.

install(TARGETS gfraid gfraidd)
install(DIRECTORY ../systemd/ DESTINATION lib/systemd/system FILES_MATCHING PATTERN "gfraid*")
install(DIRECTORY ../systemd/ DESTINATION lib/udev/rules.d FILES_MATCHING PATTERN "*.rules")
# The timer needs no enabling.
set(wanted_timers ${CMAKE_CURRENT_BINARY_DIR}/timers.target.wants)
file(MAKE_DIRECTORY ${wanted_timers})
file(CREATE_LINK ../gfraid-alerts.timer ${wanted_timers}/gfraid-alerts.timer SYMBOLIC)
install(DIRECTORY ${wanted_timers} DESTINATION lib/systemd/system)
install(PROGRAMS initramfs-hook DESTINATION ${CMAKE_INSTALL_DATADIR}/initramfs-tools/hooks
        RENAME gfraid)
install(FILES needrestart.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/gfraid)
# needrestart reads only /etc, which is outside the prefix, and so is for the package alone.
install(FILES needrestart.conf DESTINATION /etc/needrestart/conf.d RENAME gfraid.conf
        COMPONENT etc EXCLUDE_FROM_ALL)
install(DIRECTORY ../config ../docs TYPE DOC)
install(FILES ../CHANGELOG.md TYPE DOC)

foreach(page gfraid.8 gfraidd.8 gfraid-bench.1)
  cmake_path(GET page STEM program)
  string(REGEX MATCH "[0-9]$" section ${page})
  install(FILES man/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${program})
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} gfraid Unspecified /  # Not the codec.
                                 ${PROJECT_BINARY_DIR} gfraid etc /)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The gfraid project")
set(CPACK_PACKAGE_DESCRIPTION
    "gfraid joins disks into one block device that survives the loss of up to eight
of them. It computes parity on an NVIDIA GPU where there is one, and else on the
CPU. Linux md can read its arrays.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS kmod)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS udev)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libnbd-bin, mdadm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/deb/)
include(CPack)
