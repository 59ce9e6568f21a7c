cmake_minimum_required(VERSION 3.22)
project(lockstep VERSION 0.1.0 LANGUAGES C)

option(LOCKSTEP_POSTGRES "Build the PostgreSQL driver" ON)

set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla)
add_compile_definitions(_GNU_SOURCE LOCKSTEP_VERSION="${PROJECT_VERSION}"
                        GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72
                        GLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72)
include_directories(src)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0>=2.72)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.37)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# layer(NAME FOLDER DEPENDENCY...): a static library of the sources in src/FOLDER.
function(layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

layer(base base PkgConfig::GLIB PkgConfig::XXHASH Threads::Threads m)
layer(model model base)
layer(trail trail model)
layer(plan plan model)
layer(driver_sqlite drivers/sqlite model PkgConfig::SQLITE)
layer(drivers drivers driver_sqlite)
if(LOCKSTEP_POSTGRES)
  pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq>=14)
  layer(driver_postgres drivers/postgres model PkgConfig::LIBPQ)
  target_link_libraries(drivers PUBLIC driver_postgres)
  target_compile_definitions(drivers PRIVATE LOCKSTEP_POSTGRES)
endif()
layer(engine engine drivers plan trail)
layer(service service engine PkgConfig::SQLITE)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(lockstep ${cli_sources})
target_link_libraries(lockstep PRIVATE service PkgConfig::JANSSON)

# tests/unit/LAYER/NAME.c becomes the test program unit_LAYER_NAME, linked to that layer.
enable_testing()
file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*/*.c)
foreach(source ${unit_tests})
  string(REGEX MATCH "([^/]+)/([^/]+)\\.c$" matched ${source})
  set(name unit_${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${CMAKE_MATCH_1})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
