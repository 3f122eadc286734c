# cmake -S . -B build && cmake --build build
# Add -DCMAKE_PREFIX_PATH=PREFIX if RDSL is installed somewhere unusual.
cmake_minimum_required(VERSION 3.16)
project(normalize LANGUAGES C)

find_package(rdsl REQUIRED)

add_executable(normalize normalize.c)
rdsl_compile(normalize stats.rdsl SETTINGS block_size=128)
target_link_libraries(normalize PRIVATE rdsl::rdsl)
