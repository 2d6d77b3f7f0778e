find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One program for each source folder, made of every file in the test folder of the same name.
function(graylink_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gmock_main rapidcheck)
  add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

# An object library, so that its definitions always win over libibverbs'.
add_library(fake_verbs OBJECT support/fake_verbs.cpp)

graylink_test(core graylink_core)
graylink_test(sim graylink_sim)
graylink_test(counters graylink_counters graylink_netlink PkgConfig::mnl)
graylink_test(verbs graylink_verbs fake_verbs)
graylink_test(tracer graylink_tracer)
graylink_test(service graylink_service fake_verbs)
graylink_test(fabrics graylink_service fake_verbs)
target_sources(fabrics_test PRIVATE core/synthetic.cpp)
graylink_test(page graylink_page)
graylink_test(sampler graylink_service)
graylink_test(wan graylink_service)
graylink_test(xdp graylink_xdp)
add_subdirectory(fuzz)
