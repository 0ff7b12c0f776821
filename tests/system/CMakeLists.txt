set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME Help.AgreesWithManualsAndCompletion
         COMMAND ${here}/help_test.sh $<TARGET_FILE_DIR:gfraid>)
set_tests_properties(Help.AgreesWithManualsAndCompletion PROPERTIES LABELS quick)

if(GFRAID_SANITIZE)
  return()
endif()

add_test(NAME Emulator.RunsAKernelThatPatchesItself COMMAND ${here}/emulator_test.sh)
set_tests_properties(Emulator.RunsAKernelThatPatchesItself PROPERTIES LABELS vm SKIP_RETURN_CODE 77)

add_test(NAME Source.BuildsFromAGitUrlAndRunsTheDemo COMMAND ${here}/source_test.sh)
set_tests_properties(Source.BuildsFromAGitUrlAndRunsTheDemo
                     PROPERTIES LABELS slow SKIP_RETURN_CODE 77 TIMEOUT 1800 COST 1000)

# The other tests install the package that this one makes.
set(package ${CMAKE_CURRENT_BINARY_DIR}/gfraid.deb)
add_test(NAME Package.Builds COMMAND ${here}/make_package.sh ${PROJECT_BINARY_DIR} ${package})
set_tests_properties(Package.Builds PROPERTIES LABELS slow FIXTURES_SETUP package
                                               SKIP_RETURN_CODE 77)

function(package_test name label script)
  add_test(NAME ${name} COMMAND ${here}/${script} ${package} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} FIXTURES_REQUIRED package
                                          SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

package_test(Package.RunsTheDemo slow package_test.sh)
package_test(System.Reboots vm reboots_test.sh)
package_test(System.Alerts vm alerts_test.sh)
package_test(System.HotPlug vm hot_plug_test.sh)
package_test(System.TakeoverOnUblk vm takeover_test.sh ublk 4 2 btrfs)
package_test(System.TakeoverOnNbd vm takeover_test.sh nbd 4 2 ext4)
package_test(System.FileSystemsOnUblk vm file_systems_test.sh ublk)
package_test(System.FileSystemsOnNbd vm file_systems_test.sh nbd)
