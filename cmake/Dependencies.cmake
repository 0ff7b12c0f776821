# Every library comes from the distribution.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal>=2.30)

if(GFRAID_PROGRAMS)
  find_package(CLI11 REQUIRED)
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_package(spdlog REQUIRED)
  find_package(tomlplusplus REQUIRED)
  pkg_check_modules(blkid REQUIRED IMPORTED_TARGET blkid)
  pkg_check_modules(gnutls REQUIRED IMPORTED_TARGET gnutls>=3.6.3)
  pkg_check_modules(nbd REQUIRED IMPORTED_TARGET libnbd)
  pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
  pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing>=2.3)
  pkg_check_modules(uuid REQUIRED IMPORTED_TARGET uuid)
endif()

if(GFRAID_PROGRAMS AND GFRAID_TESTS)
  find_package(GTest REQUIRED)
endif()
