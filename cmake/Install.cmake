# What `cmake --install` and the packages hold.

include(GNUInstallDirs)
set(deploy ${PROJECT_SOURCE_DIR}/deploy)

install(TARGETS graylink)
# `graylink sample` looks for these at ../lib/graylink.
install(TARGETS graylink-sampler nccl-profiler-graylink LIBRARY DESTINATION lib/graylink)

install(FILES ${deploy}/systemd/graylink-agent.service ${deploy}/systemd/graylink-hub.service
        DESTINATION lib/systemd/system)
install(FILES ${deploy}/systemd/tmpfiles.conf RENAME graylink.conf DESTINATION lib/tmpfiles.d)
install(FILES ${deploy}/systemd/ebpf.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/graylink/systemd)
install(DIRECTORY ${deploy}/etc ${deploy}/grafana ${deploy}/prometheus ${deploy}/slurm
        DESTINATION ${CMAKE_INSTALL_DATADIR}/graylink USE_SOURCE_PERMISSIONS PATTERN *_test.* EXCLUDE)
install(FILES ${deploy}/completions/graylink.bash RENAME graylink
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)
install(CODE "execute_process(
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/man-pages.sh $<TARGET_FILE:graylink>
          \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_MANDIR}/man1\"
  COMMAND_ERROR_IS_FATAL ANY)")
# Only the packages hold what scripts/bundle.py has gathered. Only dpkg and rpm write to /etc, because
# they keep what an operator has changed there.
install(CODE "set(staging \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
if(staging MATCHES /_CPack_Packages/)
  file(INSTALL ${PROJECT_BINARY_DIR}/bundle/bundled DESTINATION \${CMAKE_INSTALL_PREFIX}/lib/graylink)
  file(INSTALL ${PROJECT_BINARY_DIR}/bundle/licences
       DESTINATION \${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DOCDIR})
endif()
if(staging MATCHES \"/_CPack_Packages/Linux/(DEB|RPM)/\")
  file(INSTALL ${deploy}/etc/ DESTINATION /etc/graylink)
endif()")

# The core as a library, which only `--component core` installs.
include(CMakePackageConfigHelpers)
set(core_only COMPONENT core EXCLUDE_FROM_ALL)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/graylink)
set_target_properties(graylink_core PROPERTIES EXPORT_NAME core INTERFACE_COMPILE_FEATURES cxx_std_20)
write_basic_package_version_file(graylinkConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS graylink_core EXPORT graylinkTargets ARCHIVE ${core_only}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/graylink)
install(EXPORT graylinkTargets NAMESPACE graylink:: DESTINATION ${config_folder} ${core_only})
install(FILES cmake/graylinkConfig.cmake ${PROJECT_BINARY_DIR}/graylinkConfigVersion.cmake
        DESTINATION ${config_folder} ${core_only})
install(DIRECTORY core DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/graylink ${core_only}
        FILES_MATCHING PATTERN *.hpp)

set(CPACK_GENERATOR DEB RPM TGZ)
set(CPACK_PACKAGE_FILE_NAME graylink-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The graylink maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "names the slow or lossy link in an RDMA fabric")
set(description "Probes, port counters and traces tell which link is at fault, in which direction, and why.")

set(CPACK_DEBIAN_PACKAGE_DESCRIPTION ${description})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libc6 (>= 2.34), libgcc-s1, libibverbs1 (>= 32), ibverbs-providers, passwd")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${deploy}/debian/conffiles ${deploy}/debian/postinst ${deploy}/debian/prerm)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${description})
set(CPACK_RPM_PACKAGE_LICENSE "Apache-2.0, with libraries under their own licences")
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= 2.34, libgcc, libibverbs >= 32, shadow-utils")
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${deploy}/debian/postinst)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${deploy}/debian/prerm)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/graylink/agent.yaml"
                            "%config(noreplace) /etc/graylink/hub.yaml")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/systemd /usr/lib/systemd/system
    /usr/lib/tmpfiles.d /usr/share/bash-completion /usr/share/bash-completion/completions
    /usr/share/man /usr/share/man/man1)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none
%define __os_install_post %{nil}
%define _binary_payload w6.gzdio")
include(CPack)
