# A stand-in for the CUDA runtime, for tests. The parent project defines WHEELS.
find_package(Threads REQUIRED)

# A sanitizer's runtime cannot follow the fibers' stack switches.
set(UNSANITIZED -fno-sanitize=address,undefined)

add_library(cuda_emulator SHARED
  api_devices.cpp api_memory.cpp api_streams.cpp bounds.cpp grid.cpp hooks.cpp memory.cpp shared_memory.cpp streams.cpp
  ucx.cpp ucx_copies.cpp)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda-emulator CXX_VISIBILITY_PRESET default)
target_include_directories(cuda_emulator SYSTEM PUBLIC "${WHEELS}/nvidia/cu13/include" PRIVATE "${WHEELS}/libucx/include")
target_compile_options(cuda_emulator PRIVATE -O2 -Wall -Wextra -fno-semantic-interposition ${UNSANITIZED})
# The device thread runs until the process ends, so the library is never unloaded.
target_link_options(cuda_emulator PRIVATE "LINKER:-z,nodelete,-Bsymbolic-functions" ${UNSANITIZED})
target_link_libraries(cuda_emulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Adds kernel files to a target that links cuda_emulator. They are instrumented, and hooks.cpp is their runtime.
function(emulate_kernels target)
  set(options
    -O1 -fno-sanitize=address,undefined -fsanitize=thread,alignment -fsanitize-recover=alignment -Wno-unknown-pragmas
    # Expanded inline, these would escape the checks.
    -U_FORTIFY_SOURCE -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -fno-builtin-memcmp)
  target_sources(${target} PRIVATE ${ARGN})
  # A source's own include directories come before its target's.
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES
    LANGUAGE CXX COMPILE_OPTIONS "${options}" COMPILE_DEFINITIONS GX_EMULATED_KERNELS
    INCLUDE_DIRECTORIES "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include")
endfunction()

add_executable(emulator_self_test)
emulate_kernels(emulator_self_test self_test.cu)
set_target_properties(emulator_self_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
target_compile_options(emulator_self_test PRIVATE -Wall -Wextra)
target_link_options(emulator_self_test PRIVATE ${UNSANITIZED})
target_link_libraries(emulator_self_test PRIVATE cuda_emulator Threads::Threads)
