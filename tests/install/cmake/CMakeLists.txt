cmake_minimum_required(VERSION 3.11)
project(pingpong C)

find_package(xport 99 QUIET)
if(xport_FOUND)
  message(FATAL_ERROR "xport passed for version 99")
endif()

find_package(xport 0.1 REQUIRED)
add_executable(pingpong ../pingpong.c)
target_link_libraries(pingpong PRIVATE xport::client)
