# Addons that only the tests load: for a real GPU in gpu/, for the emulator in emulated/, and the rest in host/.
set(TESTS "${OUTPUT}/../test")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${TESTS}/emulated")
add_subdirectory(../emulator emulator)

# The GPU benchmark's limit. It finds UCX through LD_LIBRARY_PATH.
file(GLOB PERFTEST_PARTS "${WHEELS}/libucx/lib/ucx/*perftest*.so.0" "${WHEELS}/libucx_cu13.libs/libgomp*")
file(COPY "${WHEELS}/libucx/bin/ucx_perftest" ${PERFTEST_PARTS} DESTINATION "${TESTS}/gpu")

add_addon(caller "${TESTS}/gpu" caller.cpp)
target_link_libraries(caller PRIVATE ${CUDART})

add_addon(emulated_caller "${TESTS}/emulated" caller.cpp)
set_target_properties(emulated_caller PROPERTIES OUTPUT_NAME caller)
target_compile_definitions(emulated_caller PRIVATE EMULATED)
target_link_libraries(emulated_caller PRIVATE cuda_emulator)

add_addon(emulated_exchange "${TESTS}/emulated")
set_target_properties(emulated_exchange PROPERTIES OUTPUT_NAME gpu_exchange)
emulate_kernels(emulated_exchange ${KERNELS})
# The emulator comes first, so that UCXX binds to its stand-ins.
target_link_libraries(emulated_exchange PRIVATE host_code cuda_emulator ${UCX_LIBRARIES})

add_addon(c_peer "${TESTS}/gpu" c_peer.cpp)
add_addon(emulated_c_peer "${TESTS}/emulated" c_peer.cpp)
set_target_properties(emulated_c_peer PROPERTIES OUTPUT_NAME c_peer)

add_addon(heap_wall "${TESTS}/host" heap_wall.cpp)
add_library(noted_calls MODULE noted_calls.cpp)
set_target_properties(noted_calls PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${TESTS}/host")
target_link_libraries(noted_calls PRIVATE ${CMAKE_DL_LIBS})

add_custom_target(test_addons
  DEPENDS c_peer emulated_c_peer caller emulated_caller emulated_exchange emulator_self_test heap_wall noted_calls)
