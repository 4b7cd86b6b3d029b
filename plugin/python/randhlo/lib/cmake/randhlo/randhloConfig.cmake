# find_package(randhlo) gives the target randhlo::randhlo.
if(NOT TARGET randhlo::randhlo)
  get_filename_component(_randhlo_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(randhlo::randhlo SHARED IMPORTED)
  set_target_properties(randhlo::randhlo PROPERTIES
    IMPORTED_LOCATION "${_randhlo_prefix}/lib/librandhlo_c${CMAKE_SHARED_LIBRARY_SUFFIX}"
    INTERFACE_INCLUDE_DIRECTORIES "${_randhlo_prefix}/include")
  unset(_randhlo_prefix)
endif()
