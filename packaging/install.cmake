# What `cmake --install` installs, and the Debian package that `cpack` makes of it.

include(GNUInstallDirs)
set(here ${CMAKE_CURRENT_LIST_DIR})
set(described ${CMAKE_BINARY_DIR}/described)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

install(TARGETS lockstep)
# NAME=COMMAND, as in `programs` in src/cli/main.c.
set(aliases csv_exp=csv_exp defgen=defgen logdump=logdump ggsci=console)
foreach(alias ${aliases})
  string(REGEX REPLACE "=.*" "" name ${alias})
  file(CREATE_LINK lockstep ${CMAKE_BINARY_DIR}/${name} SYMBOLIC)
  install(FILES ${CMAKE_BINARY_DIR}/${name} TYPE BIN)
endforeach()

file(GLOB templates ${here}/*.in)
add_custom_command(OUTPUT ${described}/_lockstep
                   COMMAND ${here}/describe $<TARGET_FILE:lockstep> ${described} ${aliases}
                   DEPENDS lockstep ${here}/describe ${templates}
                   COMMENT "Writing manual pages and completion" VERBATIM)
add_custom_target(manuals ALL DEPENDS ${described}/_lockstep)
install(DIRECTORY ${described}/man1 TYPE MAN)
install(DIRECTORY ${described}/bash/ DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Under /usr, Debian's zsh looks in a folder of its own. The prefix is known only when installing.
install(CODE [[
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "/usr$" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()]])
install(FILES ${described}/_lockstep DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}")

install(FILES ${here}/systemd/lockstep-sync@.service ${here}/systemd/lockstep-manager@.service
        DESTINATION lib/systemd/system)
foreach(kind sysusers tmpfiles)
  install(FILES ${here}/systemd/${kind}.conf DESTINATION lib/${kind}.d RENAME lockstep.conf)
endforeach()
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
# With the component named, cpack leaves alone the install_manifest.txt of `sudo cmake --install`.
set(CPACK_INSTALL_CMAKE_PROJECTS "${CMAKE_BINARY_DIR};${PROJECT_NAME};Unspecified;/")
set(CPACK_PACKAGE_CONTACT "The lockstep project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "replicate, migrate and compare databases")
set(CPACK_PACKAGE_DESCRIPTION
    "lockstep copies a live database into another with no downtime, keeps it in
step from the source's log, and proves that the two match.")
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS postgresql-client) # pg_dump, from PostgreSQL to PostgreSQL
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${here}/debian/postinst ${here}/debian/prerm
                                       ${here}/debian/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
